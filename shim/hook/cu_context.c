/* Contexts, modules, captures and waits. */
#include "cuda/driver.h"
#include "shim/base/next.h"
#include "shim/driver/call.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/heap/quarantine.h"
#include "shim/hook/driver_hook.h"
#include "shim/offload/device_pool.h"
#include "shim/offload/presence.h"
#include "shim/process/objects.h"

static CUdevice device_of(CUcontext context) {
    CUdevice device = -1;
    DriverCall call;
    if (!driver_enter(&call, context))
        cu.context_device(&device);
    driver_leave(&call);
    return device;
}

DRIVER_HOOKS(cuCtxDestroy, _v2, (CUcontext context), (context)) {
    CUdevice offload_device = objects_role(CALLER()) == CODE_OFFLOAD ? device_of(context) : -1;
    CUresult result = contexts_destroy(original, context);
    if (!result && offload_device >= 0)
        presence_forget_device(offload_device);
    return result;
}

DRIVER_HOOKS(cuDevicePrimaryCtxReset, _v2, (CUdevice device), (device)) {
    return contexts_reset_primary(original, device);
}

DRIVER_HOOKS(cuDevicePrimaryCtxRelease, _v2, (CUdevice device), (device)) {
    return contexts_release_primary(original, device);
}

DRIVER_HOOK(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), (context, device)) {
    CUresult result = original(context, device);
    if (device_pool_yields(result))
        result = original(context, device);
    if (!result)
        contexts_note_retain(device);
    return result;
}

DRIVER_HOOK(cuModuleUnload, (CUmodule module), (module)) {
    kernels_forget();
    return original(module);
}

DRIVER_HOOK(cuLibraryUnload, (void *library), (library)) {
    kernels_forget();
    return original(library);
}

DRIVER_HOOKS(cuStreamBeginCapture, _ptsz, (CUstream stream), (stream)) {
    capture_will_begin();
    return capture_began(STREAM_MEANT(stream), original(stream));
}

DRIVER_HOOKS(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, int mode), (stream, mode)) {
    capture_will_begin();
    return capture_began(STREAM_MEANT(stream), original(stream, mode));
}

DRIVER_HOOKS(cuStreamBeginCaptureToGraph, _ptsz,
             (CUstream stream, CUgraph graph, const void *after, const void *edges, size_t count,
              int mode),
             (stream, graph, after, edges, count, mode)) {
    capture_will_begin();
    return capture_began(STREAM_MEANT(stream), original(stream, graph, after, edges, count, mode));
}

DRIVER_HOOKS(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph), (stream, graph)) {
    CUresult result = original(stream, graph);
    capture_check_end(STREAM_MEANT(stream));
    return result;
}

DRIVER_HOOKS(cuStreamDestroy, _v2, (CUstream stream), (stream)) {
    CUresult result = original(stream);
    if (!result)
        capture_forget(stream);
    return result;
}

/* These are hooked for the fault that they may report. */
DRIVER_HOOKS(cuStreamSynchronize, _ptsz, (CUstream stream), (stream)) {
    return original(stream);
}

DRIVER_HOOK(cuEventSynchronize, (CUevent event), (event)) {
    return original(event);
}

DRIVER_HOOK(cuCtxSynchronize_v2, (CUcontext context), (context)) {
    return original(context);
}

DECLARE_HOOK(CUresult, cuCtxSynchronize, (void), true);
CUresult cuCtxSynchronize(void) {
    __typeof__(cuCtxSynchronize) *original = hook_original(&cuCtxSynchronize_hook, NULL);
    CUresult result = original ? original() : CUDA_ERROR_NOT_INITIALIZED;
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS && session_running())
        launch_explain_fault();
    return result;
}

typedef struct {
    CUstreamCallback callback;
    void *data;
    Ticket *ticket;
} TicketedCallback;

static void close_ticket(CUstream stream, CUresult status, void *data) {
    TicketedCallback call = *(TicketedCallback *)data;
    next.free(data);
    quarantine_close(call.ticket);
    call.callback(stream, status, call.data);
}

/* libgomp queues a callback after each async region, which so tells when the region is done. */
DRIVER_HOOKS(cuStreamAddCallback, _ptsz,
             (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
             (stream, callback, data, flags)) {
    bool follows_region = reach_host_named && objects_role(CALLER()) == CODE_OFFLOAD;
    TicketedCallback *call = follows_region ? next.malloc(sizeof *call) : NULL;
    Ticket *ticket = call ? quarantine_open() : NULL;
    if (!ticket) {
        next.free(call);
        return original(stream, callback, data, flags);
    }
    *call = (TicketedCallback){callback, data, ticket};
    CUresult result = original(stream, close_ticket, call, flags);
    if (result) {
        quarantine_close(ticket);
        next.free(call);
    }
    return result;
}
