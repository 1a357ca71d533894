/* Hooks on the functions of libraries that may be absent, or loaded later, or loaded locally.
 * Defining one exports it and enters it in the table that dlsym and cuGetProcAddress consult. */
#pragma once

#include "shim/base/common.h"

typedef struct {
    const char *name;
    void *replacement;
    void *_Atomic original;
    void *_Atomic in_driver; /* the same, unless another preload comes between */
    bool of_driver;
} Hook;

/* The linker gathers them. */
extern HIDDEN Hook __start_umshim_hooks[], __stop_umshim_hooks[];

#define FOR_EACH_HOOK(hook)                                                                        \
    for (Hook *hook = __start_umshim_hooks; (hook) < __stop_umshim_hooks; (hook)++)

#define UNPARENTHESIZE(...) __VA_ARGS__

#define DECLARE_HOOK(result, name, parameters, of_driver)                                          \
    EXPORT result name parameters;                                                                 \
    __attribute__((section("umshim_hooks"), used, aligned(8))) static Hook name##_hook = {         \
        #name, name, NULL, NULL, of_driver}

/* The definition that the code at `caller` would have been bound to, or null. */
void *hook_find_original(const char *name, const void *caller);

void *hook_resolve(Hook *hook, const void *caller);

static inline void *hook_original(Hook *hook, const void *caller) {
    void *original = RELAXED_LOAD(&hook->original);
    return LIKELY(original) ? original : hook_resolve(hook, caller);
}

/* For a function that a program cannot be running without. */
void *hook_required_original(Hook *hook, const void *caller);

/* The hook on a function that the driver has handed out, or else that function. */
void *hook_substitute(void *function);
