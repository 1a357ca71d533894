/* Contexts, modules and captures. */
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/offload/presence.h"
#include "shim/process/objects.h"

DRIVER_HOOKS(cuCtxDestroy, _v2, (CUcontext context), (context)) {
    CUdevice offload_device =
        objects_role(CALLER()) == CODE_OFFLOAD ? contexts_device_of(context) : -1;
    CUresult result = contexts_destroy(original, context);
    if (!result && offload_device >= 0)
        presence_forget_device(offload_device);
    return result;
}

DRIVER_HOOK(cuCtxDetach, (CUcontext context), (context)) {
    return contexts_detach(original, context);
}

DRIVER_HOOK(cuGreenCtxDestroy, (void *green), (green)) {
    return contexts_destroy_green(original, green);
}

DRIVER_HOOKS(cuDevicePrimaryCtxReset, _v2, (CUdevice device), (device)) {
    return contexts_reset_primary(original, device);
}

DRIVER_HOOKS(cuDevicePrimaryCtxRelease, _v2, (CUdevice device), (device)) {
    return contexts_release_primary(original, device);
}

DRIVER_HOOK(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), (context, device)) {
    CUresult result = YIELDING(ON_DRIVER_STACK(original, (context, device)));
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

DRIVER_HOOKS(cuStreamBeginRecaptureToGraph, _ptsz,
             (CUstream stream, int mode, CUgraph graph, void *callback, void *data),
             (stream, mode, graph, callback, data)) {
    capture_will_begin();
    return capture_began(STREAM_MEANT(stream), original(stream, mode, graph, callback, data));
}

DRIVER_HOOKS(cuStreamBeginCaptureToCig, _ptsz, (CUstream stream, void *how), (stream, how)) {
    capture_will_begin();
    return capture_began(STREAM_MEANT(stream), original(stream, how));
}

DRIVER_HOOKS(cuStreamEndCaptureToCig, _ptsz, (CUstream stream), (stream)) {
    CUresult result = original(stream);
    capture_check_end(STREAM_MEANT(stream));
    return result;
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
