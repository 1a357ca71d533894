/* Defines hooks on the CUDA driver. The block after the macro is the hook's body. It runs only
 * while the shim is using CUDA, and can use `original` and STREAM_MEANT. */
#pragma once

#include "cuda/abi.h"
#include "shim/driver/session.h"
#include "shim/hook/hook.h"
#include "shim/launch/launch.h"

/* Null is the legacy stream or the thread's own, by which of the two forms was called. */
#define STREAM_MEANT(stream) ((stream) ? (stream) : default_stream)

/* Inlined, so that CALLER() in a body is the program's return address. */
#define DRIVER_BODY(name, parameters)                                                              \
    __attribute__((always_inline)) static inline CUresult name##_body(                             \
        UNPARENTHESIZE parameters, __typeof__(name) *original,                                     \
        __attribute__((unused)) CUstream default_stream)

#define DRIVER_ENTRY(name, body, default_stream, parameters, arguments)                            \
    DECLARE_HOOK(CUresult, name, parameters, true);                                                \
    DRIVER_BODY(body, parameters);                                                                 \
    CUresult name parameters {                                                                     \
        __typeof__(name) *original = hook_original(&name##_hook, NULL);                            \
        if (UNLIKELY(!original))                                                                   \
            return CUDA_ERROR_NOT_INITIALIZED;                                                     \
        if (UNLIKELY(!session_running()))                                                          \
            return original arguments;                                                             \
        CUresult outcome = body##_body(UNPARENTHESIZE arguments, original, default_stream);        \
        if (UNLIKELY(outcome == CUDA_ERROR_ILLEGAL_ADDRESS))                                       \
            launch_explain_fault();                                                                \
        return outcome;                                                                            \
    }

#define DRIVER_HOOK(name, parameters, arguments)                                                   \
    DRIVER_ENTRY(name, name, CU_STREAM_LEGACY, parameters, arguments)                              \
    DRIVER_BODY(name, parameters)

/* One body for `name` and its twin: the per-thread form, _ptsz or _ptds, or a later version, _v2,
 * with the same parameters. */
#define DRIVER_HOOKS(name, suffix, parameters, arguments)                                          \
    DRIVER_ENTRY(name, name, CU_STREAM_LEGACY, parameters, arguments)                              \
    DRIVER_ENTRY(name##suffix, name, CU_STREAM_PER_THREAD, parameters, arguments)                  \
    DRIVER_BODY(name, parameters)
