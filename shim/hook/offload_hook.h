/* Defines hooks on offload runtimes. The block after the macro is the hook's body, and can use
 * `original`. It runs if `applies(original)`. */
#pragma once

#include "shim/driver/session.h"
#include "shim/hook/hook.h"
#include "shim/hook/process.h"
#include "shim/offload/runtime.h"

/* Any other runtime that has these names is left alone. */
static inline bool offload_hook_applies(Runtime *runtime, const void *original) {
    return process_active && option(OPTION_OPENACC) != OPENACC_COPY &&
           session_state <= SESSION_RUNNING && runtime_owns(runtime, original);
}

#define OFFLOAD_ENTRY(applies, result, give, name, parameters, arguments)                          \
    DECLARE_HOOK(result, name, parameters, false);                                                 \
    static result name##_body(UNPARENTHESIZE parameters, __typeof__(name) *original);              \
    result name parameters {                                                                       \
        __typeof__(name) *original = hook_original(&name##_hook, CALLER());                        \
        give applies(original) ? name##_body(UNPARENTHESIZE arguments, original)                   \
                               : original arguments;                                               \
    }                                                                                              \
    static result name##_body(UNPARENTHESIZE parameters, __typeof__(name) *original)
