/* Devices and contexts. */
#include "tests/standin/core.h"
#include "tests/standin/memory.h"
#include "tests/standin/streams.h"

#include <stdio.h>

#define MOST_DEVICES 8

static Context primaries[MOST_DEVICES];
static Context created[256];
static size_t created_count;

static _Thread_local Context *stack[16];
static _Thread_local size_t depth;

Context *current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

#define CHECK_DEVICE(device)                                                                       \
    if ((device) < 0 || (device) >= device_count())                                                \
    return CUDA_ERROR_INVALID_DEVICE

API(cuDeviceGetCount, (int *devices)) {
    ENTER(NEEDS_INIT);
    *devices = device_count();
    return CUDA_SUCCESS;
}

API(cuDeviceGet, (CUdevice * device, int ordinal)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

API(cuDeviceGetName, (char *name, int size, CUdevice device)) {
    ENTER(NEEDS_INIT);
    snprintf(name, (size_t)size, "Stand-in GPU %d (no hardware)", device);
    return CUDA_SUCCESS;
}

API(cuDeviceTotalMem_v2, (size_t * bytes, CUdevice device)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(device);
    *bytes = memory_of_gpu();
    return CUDA_SUCCESS;
}

static int attribute_value(int which, CUdevice device) {
    enum { WARP_SIZE = 10, REGISTERS_PER_BLOCK = 12, THREADS_PER_PROCESSOR = 39, REGISTERS = 82 };
    enum { THREADS_PER_BLOCK = 1, BLOCK_WIDTH = 2, GRID_WIDTH = 5, MAJOR = 75, MINOR = 76 };
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
        return !device_has("NO_MANAGED", device);
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
        return !device_has("NO_MANAGED", device) && !device_has("NO_CONCURRENT", device);
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
        return !device_has("NO_SAME_POINTER", device);
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        return device_has("PAGEABLE", device);
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
        return device_has("HOST_PAGE_TABLES", device);
    case MINOR:
        return 0;
    case MAJOR:
        return 9;
    case THREADS_PER_BLOCK:
    case BLOCK_WIDTH:
    case GRID_WIDTH:
        return 1024;
    case WARP_SIZE:
        return 32;
    case REGISTERS_PER_BLOCK:
    case REGISTERS:
        return 65536;
    case THREADS_PER_PROCESSOR:
        return 2048;
    default:
        return 1;
    }
}

API(cuDeviceGetAttribute, (int *value, int which, CUdevice device)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(device);
    *value = attribute_value(which, device);
    return CUDA_SUCCESS;
}

static void bring_up(Context *context, CUdevice device) {
    context->device = device;
    context->alive = true;
    context->legacy = streams_create(context, true);
    context->markers = streams_create(context, false);
    allocate_like_the_driver();
    note_in_log("context", device);
}

static void tear_down(Context *context) {
    if (context->alive && !sticky_error)
        streams_finish_context(context);
    streams_end_captures(context);
    memory_free_context(context);
    context->alive = false;
}

EXPORT int standin_contexts(CUdevice device) {
    int alive = primaries[device].alive;
    for (size_t i = 0; i < created_count; i++)
        alive += created[i].alive && created[i].device == device;
    return alive;
}

API(cuCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(device);
    if (flags || streams_forbid_during_capture())
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    *context = stack[depth++] = &created[created_count++];
    bring_up(*context, device);
    return CUDA_SUCCESS;
}

API(cuCtxDestroy_v2, (CUcontext context)) {
    ENTER(NEEDS_INIT);
    tear_down(context);
    depth -= current_context() == context;
    return CUDA_SUCCESS;
}

API(cuCtxDetach, (CUcontext context)) {
    return context && context == current_context() ? cuCtxDestroy_v2(context)
                                                   : CUDA_ERROR_INVALID_CONTEXT;
}

API(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(device);
    *context = &primaries[device];
    if (!primaries[device].alive)
        bring_up(*context, device);
    primaries[device].retains++;
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRelease_v2, (CUdevice device)) {
    ENTER(NEEDS_INIT);
    if (!primaries[device].retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primaries[device].retains)
        tear_down(&primaries[device]);
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxReset_v2, (CUdevice device)) {
    ENTER(NEEDS_INIT);
    tear_down(&primaries[device]);
    return CUDA_SUCCESS;
}

#if STANDIN_VERSION >= 12040
/* A green context is its own handle. It holds a reference to the primary context. */
API(cuGreenCtxCreate, (CUcontext * green, const void *resources, CUdevice device)) {
    (void)resources;
    CUresult error = cuDevicePrimaryCtxRetain(green, device);
    if (!error && !(error = cuCtxCreate_v2(green, 0, device)))
        depth--;
    return error;
}

API(cuCtxFromGreenCtx, (CUcontext * context, CUcontext green)) {
    *context = green;
    return CUDA_SUCCESS;
}

API(cuGreenCtxDestroy, (CUcontext green)) {
    CUresult error = cuCtxDestroy_v2(green);
    return error ? error : cuDevicePrimaryCtxRelease_v2(green->device);
}
#endif

/* Functions of their own, as in the real driver: the runtime asks for these older forms. */
API(cuDevicePrimaryCtxRelease, (CUdevice device)) {
    return cuDevicePrimaryCtxRelease_v2(device);
}

API(cuDevicePrimaryCtxReset, (CUdevice device)) {
    return cuDevicePrimaryCtxReset_v2(device);
}

API(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active)) {
    ENTER(NEEDS_INIT);
    CHECK_DEVICE(device);
    *flags = 0;
    *active = primaries[device].alive;
    return CUDA_SUCCESS;
}

API(cuCtxPushCurrent_v2, (CUcontext context)) {
    ENTER(NEEDS_INIT);
    if (!context || !context->alive)
        misuse("a destroyed context was pushed");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

API(cuCtxPopCurrent_v2, (CUcontext * context)) {
    ENTER(NEEDS_INIT);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

API(cuCtxSetCurrent, (CUcontext context)) {
    ENTER(NEEDS_INIT);
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

API(cuCtxGetCurrent, (CUcontext * context)) {
    ENTER(NEEDS_INIT);
    *context = current_context();
    return CUDA_SUCCESS;
}

API(cuCtxGetDevice, (CUdevice * device)) {
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

API(cuCtxSetLimit, (int which, size_t value)) {
    (void)which, (void)value;
    ENTER(NEEDS_CONTEXT);
    return CUDA_SUCCESS;
}
