/* Defines hooks on the CUDA driver. The block after the macro is the hook's body. It runs only
 * while the shim is using CUDA, and can use `original` and STREAM_MEANT. */
#pragma once

#include "cuda/abi.h"
#include "shim/driver/session.h"
#include "shim/hook/hook.h"
#include "shim/launch/launch.h"
#include "shim/migrating/loans.h"
#include "shim/offload/device_pool.h"
#include "shim/placement/eviction.h"
#include "shim/placement/live_stack.h"

/* Null is the legacy stream or the thread's own, by which of the two forms was called. */
#define STREAM_MEANT(stream) ((stream) ? (stream) : default_stream)

static inline CUresult driver_hook_end(CUresult result) {
    if (UNLIKELY(result == CUDA_ERROR_ILLEGAL_ADDRESS))
        launch_explain_fault();
    else if (result != CUDA_ERROR_NOT_READY)
        loans_after_work();
    return result;
}

/* Makes the call again for as long as it fails for want of GPU memory that the shim can give up. */
#define YIELDING(call)                                                                             \
    ({                                                                                             \
        CUresult attempt = CUDA_SUCCESS;                                                           \
        while (UNLIKELY((attempt = (call)) == CUDA_ERROR_OUT_OF_MEMORY) &&                         \
               (device_pool_drain() || eviction_yield()))                                          \
            continue;                                                                              \
        attempt;                                                                                   \
    })

/* Inlined, so that CALLER() in a body is the program's return address. */
#define DRIVER_BODY(name, parameters)                                                              \
    __attribute__((always_inline)) static inline CUresult name##_body(                             \
        UNPARENTHESIZE parameters, __typeof__(name) *original,                                     \
        __attribute__((unused)) CUstream default_stream)

#define DRIVER_ENTRY(name, body, default_stream, parameters, arguments)                            \
    DECLARE_HOOK(CUresult, name, parameters, true);                                                \
    DRIVER_BODY(body, parameters);                                                                 \
    CUresult name parameters {                                                                     \
        __typeof__(name) *original = hook_driver_original(&name##_hook);                           \
        if (UNLIKELY(!original))                                                                   \
            return CUDA_ERROR_NOT_INITIALIZED;                                                     \
        if (UNLIKELY(!session_running()))                                                          \
            return original arguments;                                                             \
        live_stack_keep_own();                                                                     \
        return driver_hook_end(body##_body(UNPARENTHESIZE arguments, original, default_stream));   \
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
