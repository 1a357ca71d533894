/* Hooks on the functions of libraries that may be absent, or loaded later, or loaded locally.
 * Defining one exports it and enters it in the table that dlsym and cuGetProcAddress consult. */
#pragma once

#include "shim/hook/bindings.h"

typedef struct {
    const char *name;
    void *replacement;
    void *_Atomic original;  /* if it is the same for every caller, and for good */
    void *_Atomic in_driver; /* the same, unless another preload comes between */
    bool of_driver;
    Bindings bindings; /* otherwise */
} Hook;

/* The linker gathers them. */
extern HIDDEN Hook __start_umshim_hooks[], __stop_umshim_hooks[];

#define FOR_EACH_HOOK(hook)                                                                        \
    for (Hook *hook = __start_umshim_hooks; (hook) < __stop_umshim_hooks; (hook)++)

#define DECLARE_HOOK(result, name, parameters, of_driver)                                          \
    EXPORT result name parameters;                                                                 \
    __attribute__((section("umshim_hooks"), used, aligned(8))) static Hook name##_hook = {         \
        #name, name, NULL, NULL, of_driver}

void *hook_resolve_in_driver(Hook *hook);
void *hook_resolve(Hook *hook, const void *caller);

/* The driver's function, or null. */
static inline void *hook_driver_original(Hook *hook) {
    void *original = RELAXED_LOAD(&hook->original);
    return LIKELY(original) ? original : hook_resolve_in_driver(hook);
}

/* Another library's, which a program cannot be running without. */
static inline void *hook_original(Hook *hook, const void *caller) {
    void *original = RELAXED_LOAD(&hook->original);
    return LIKELY(original) ? original : hook_resolve(hook, caller);
}

/* The hook on a function that the driver has handed out, or else that function. */
void *hook_substitute(void *function);
