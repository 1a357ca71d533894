/* The calls by which the host learns that work is done: waits, queries and callbacks. */
#include "shim/driver/capture.h"
#include "shim/driver/host_time.h"
#include "shim/driver/submission.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/launch/callbacks.h"
#include "shim/process/objects.h"

static CUresult waited(uint64_t began, CUresult result) {
    host_time_leave_out(began);
    if (!result)
        submission_note_wait();
    return result;
}

#define WAITING(call)                                                                              \
    ({                                                                                             \
        uint64_t began = clock_now();                                                              \
        waited(began, call);                                                                       \
    })

DRIVER_HOOKS(cuStreamSynchronize, _ptsz, (CUstream stream), (stream)) {
    return WAITING(original(stream));
}

DRIVER_HOOKS(cuStreamQuery, _ptsz, (CUstream stream), (stream)) {
    return WAITING(original(stream));
}

DRIVER_HOOK(cuEventSynchronize, (CUevent event), (event)) {
    return WAITING(original(event));
}

DRIVER_HOOK(cuEventQuery, (CUevent event), (event)) {
    return WAITING(original(event));
}

DRIVER_HOOK(cuCtxSynchronize_v2, (CUcontext context), (context)) {
    return WAITING(original(context));
}

DECLARE_HOOK(CUresult, cuCtxSynchronize, (void), true);
CUresult cuCtxSynchronize(void) {
    __typeof__(cuCtxSynchronize) *original = hook_driver_original(&cuCtxSynchronize_hook);
    if (!original)
        return CUDA_ERROR_NOT_INITIALIZED;
    live_stack_keep_own();
    return session_running() ? driver_hook_end(WAITING(original())) : original();
}

static CUresult queued(CUresult result, Callback *wrapped) {
    if (result)
        callbacks_discard(wrapped);
    return result;
}

/* libgomp queues a callback after each async region, which so tells when the region is done. */
DRIVER_HOOKS(cuStreamAddCallback, _ptsz,
             (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
             (stream, callback, data, flags)) {
    bool by_runtime = objects_role(CALLER()) == CODE_OFFLOAD;
    bool follows_region = kernels_use_host && by_runtime;
    if (!by_runtime)
        kernel_use_note(&kernels_may_await_host);
    Callback *wrapped = callback && (follows_region || callbacks_need_wrapping())
                            ? callbacks_wrap((Callback){NULL, callback, data})
                            : NULL;
    if (!wrapped)
        return original(stream, callback, data, flags);
    wrapped->ticket = follows_region ? quarantine_open() : NULL;
    return queued(original(stream, callbacks_run_on_stream, wrapped, flags), wrapped);
}

/* One that is captured is wrapped along with its graph. */
static Callback *wrap_function(CUstream stream, void (*function)(void *), void *data) {
    kernel_use_note(&kernels_may_await_host);
    return function && callbacks_need_wrapping() && !capture_holds(stream)
               ? callbacks_wrap((Callback){function, NULL, data})
               : NULL;
}

DRIVER_HOOKS(cuLaunchHostFunc, _ptsz, (CUstream stream, void (*function)(void *), void *data),
             (stream, function, data)) {
    Callback *wrapped = wrap_function(STREAM_MEANT(stream), function, data);
    return wrapped ? queued(original(stream, callbacks_run_function, wrapped), wrapped)
                   : original(stream, function, data);
}

DRIVER_HOOKS(cuLaunchHostFunc_v2, _ptsz,
             (CUstream stream, void (*function)(void *), void *data, unsigned mode),
             (stream, function, data, mode)) {
    Callback *wrapped = wrap_function(STREAM_MEANT(stream), function, data);
    return wrapped ? queued(original(stream, callbacks_run_function, wrapped, mode), wrapped)
                   : original(stream, function, data, mode);
}
