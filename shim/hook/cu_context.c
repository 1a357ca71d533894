/* Contexts, modules, captures and waits. */
#include "cuda/context.h"
#include "cuda/driver.h"
#include "shim/base/next.h"
#include "shim/base/objects.h"
#include "shim/gpu/registrations.h"
#include "shim/heap/quarantine.h"
#include "shim/heap/visit.h"
#include "shim/heap/work.h"
#include "shim/hook/driver_hook.h"
#include "shim/offload/device_pool.h"
#include "shim/offload/presence.h"

/* The driver calls back into the runtime while it tears a context down, hence the guard. */
static Guard begin_teardown(void) {
    work_pause();
    return guard_enter();
}

static CUresult end_teardown(Guard guard, CUresult result, CUcontext gone, CUdevice device) {
    if (gone) {
        work_forget(gone);
        registrations_forget_context(gone);
        device_pool_forget_context(gone);
        kernels_forget();
        reach_forget_device_memory();
    }
    if (gone && device >= 0)
        presence_forget_device(device);
    guard_leave(guard);
    work_resume();
    return result;
}

static CUdevice device_of(CUcontext context) {
    CUdevice device = -1;
    Visit visit;
    if (!visit_begin(&visit, context))
        cu.context_device(&device);
    visit_end(&visit);
    return device;
}

DRIVER_HOOKS(cuCtxDestroy, _v2, (CUcontext context), (context)) {
    CUdevice offload_device = objects_role(CALLER()) == CODE_OFFLOAD ? device_of(context) : -1;
    Guard guard = begin_teardown();
    CUresult result = original(context);
    return end_teardown(guard, result, result ? NULL : context, offload_device);
}

static CUresult end_primary(CUresult (*original)(CUdevice device), CUdevice device) {
    Guard guard = begin_teardown();
    CUcontext primary = context_primary(device);
    CUresult result = original(device);
    bool survives = result || context_primary(device);
    return end_teardown(guard, result, survives ? NULL : primary, -1);
}

DRIVER_HOOKS(cuDevicePrimaryCtxReset, _v2, (CUdevice device), (device)) {
    return end_primary(original, device);
}

DRIVER_HOOKS(cuDevicePrimaryCtxRelease, _v2, (CUdevice device), (device)) {
    return end_primary(original, device);
}

DRIVER_HOOK(cuModuleUnload, (CUmodule module), (module)) {
    kernels_forget();
    return original(module);
}

DRIVER_HOOK(cuLibraryUnload, (void *library), (library)) {
    kernels_forget();
    return original(library);
}

static CUresult capture_began(CUresult result) {
    if (result)
        work_resume();
    return result;
}

DRIVER_HOOKS(cuStreamBeginCapture, _ptsz, (CUstream stream), (stream)) {
    work_pause();
    return capture_began(original(stream));
}

DRIVER_HOOKS(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, int mode), (stream, mode)) {
    work_pause();
    return capture_began(original(stream, mode));
}

DRIVER_HOOKS(cuStreamBeginCaptureToGraph, _ptsz,
             (CUstream stream, CUgraph graph, const void *after, const void *edges, size_t count,
              int mode),
             (stream, graph, after, edges, count, mode)) {
    work_pause();
    return capture_began(original(stream, graph, after, edges, count, mode));
}

/* A ruined capture ends with an error, and a call from the wrong thread ends nothing. */
DRIVER_HOOKS(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph), (stream, graph)) {
    bool was_captured = work_is_captured(STREAM_MEANT(stream));
    CUresult result = original(stream, graph);
    if (!result || (was_captured && !work_is_captured(STREAM_MEANT(stream))))
        work_resume();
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
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS && startup_running())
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
