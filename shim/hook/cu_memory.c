/* Registration, pointer queries, the program's own hints, and device allocations. */
#include "cuda/driver.h"
#include "shim/base/guard.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/token.h"
#include "shim/heap/heap.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/host_ranges.h"
#include "shim/hostmem/queries.h"
#include "shim/offload/device_pool.h"
#include "shim/process/objects.h"

DRIVER_HOOKS(cuMemHostRegister, _v2, (void *start, size_t bytes, unsigned flags),
             (start, bytes, flags)) {
    Span span = span_of(start, bytes);
    Block *block = block_map_find(span.start);
    if (block)
        heap_register_early_blocks();
    if (block ? kind_is(block->kind, GPU_VISIBLE) : host_ranges_cover(span))
        return program_ranges_emulate(span, flags);
    /* Keeps other threads' launches from opening a window in between. */
    bool locked = session_running();
    if (locked)
        host_ranges_lock();
    host_ranges_close(span);
    CUresult result = original(start, bytes, flags);
    if (!result)
        program_ranges_note(span);
    if (locked)
        host_ranges_unlock();
    return result;
}

/* The driver's call waits for the context, and programs count on that before they free. */
DRIVER_HOOK(cuMemHostUnregister, (void *start), (start)) {
    Registration registration;
    if (!program_ranges_at((uintptr_t)start, &registration))
        return original((void *)queries_prepare((uintptr_t)start).asked);
    if (registration.token && registration.span.start != (uintptr_t)start)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = registration.token ? token_unregister(registration.token) : original(start);
    if (!result)
        program_ranges_remove(&registration);
    return result;
}

DRIVER_HOOKS(cuMemHostGetDevicePointer, _v2, (CUdeviceptr * pointer, void *host, unsigned flags),
             (pointer, host, flags)) {
    Query query;
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_WINDOW_OPENS {
        query = queries_prepare((uintptr_t)host);
        result = original(pointer, (void *)query.asked, flags);
    }
    if (!result)
        queries_correct(&query, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer);
    return result;
}

DRIVER_HOOK(cuMemHostGetFlags, (unsigned *flags, void *host), (flags, host)) {
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_WINDOW_OPENS
        result = original(flags, (void *)queries_prepare((uintptr_t)host).asked);
    return result;
}

DRIVER_HOOK(cuPointerGetAttribute, (void *value, int attribute, CUdeviceptr pointer),
            (value, attribute, pointer)) {
    Query query;
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_WINDOW_OPENS {
        query = queries_prepare(pointer);
        result = original(value, attribute, query.asked);
    }
    if (!result)
        queries_correct(&query, attribute, value);
    return result;
}

DRIVER_HOOK(cuPointerGetAttributes,
            (unsigned count, int *attributes, void **values, CUdeviceptr pointer),
            (count, attributes, values, pointer)) {
    Query query;
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_WINDOW_OPENS {
        query = queries_prepare(pointer);
        result = original(count, attributes, values, query.asked);
    }
    for (unsigned i = 0; !result && i < count; i++)
        queries_correct(&query, attributes[i], values[i]);
    return result;
}

#define HINT_BODY(arguments)                                                                       \
    { return prefetch_yield((Span){start, start + bytes}) ? original arguments : CUDA_SUCCESS; }

DRIVER_HOOKS(cuMemPrefetchAsync, _ptsz,
             (CUdeviceptr start, size_t bytes, CUdevice device, CUstream stream),
             (start, bytes, device, stream))
HINT_BODY((start, bytes, device, stream))

DRIVER_HOOKS(cuMemPrefetchAsync_v2, _ptsz,
             (CUdeviceptr start, size_t bytes, CUmemLocation location, unsigned flags,
              CUstream stream),
             (start, bytes, location, flags, stream))
HINT_BODY((start, bytes, location, flags, stream))

DRIVER_HOOK(cuMemAdvise, (CUdeviceptr start, size_t bytes, int advice, CUdevice device),
            (start, bytes, advice, device))
HINT_BODY((start, bytes, advice, device))

DRIVER_HOOK(cuMemAdvise_v2, (CUdeviceptr start, size_t bytes, int advice, CUmemLocation location),
            (start, bytes, advice, location))
HINT_BODY((start, bytes, advice, location))

DRIVER_HOOKS(cuMemPrefetchBatchAsync, _ptsz,
             (CUdeviceptr * starts, size_t *sizes, size_t count, CUmemLocation *locations,
              size_t *firsts, size_t location_count, uint64_t flags, CUstream stream),
             (starts, sizes, count, locations, firsts, location_count, flags, stream)) {
    bool possible = true;
    for (size_t i = 0; starts && sizes && i < count; i++)
        possible &= prefetch_yield((Span){starts[i], starts[i] + sizes[i]});
    return possible
               ? original(starts, sizes, count, locations, firsts, location_count, flags, stream)
               : CUDA_SUCCESS;
}

DRIVER_HOOK(cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes), (pointer, bytes)) {
    bool pooled = objects_role(CALLER()) == CODE_OFFLOAD;
    if (pooled && (*pointer = device_pool_take(bytes)))
        return CUDA_SUCCESS;
    CUresult result = original(pointer, bytes);
    if (device_pool_yields(result))
        result = original(pointer, bytes);
    if (pooled && !result)
        device_pool_note(*pointer, bytes);
    return result;
}

DRIVER_HOOK(cuMemFree_v2, (CUdeviceptr pointer), (pointer)) {
    if (device_pool_keep(pointer))
        return CUDA_SUCCESS;
    CUresult result = original(pointer);
    reach_forget_device_memory();
    return result;
}

DRIVER_HOOK(cuMemAddressFree, (CUdeviceptr pointer, size_t bytes), (pointer, bytes)) {
    CUresult result = original(pointer, bytes);
    reach_forget_device_memory();
    return result;
}

/* Programs size their allocations by this. */
DRIVER_HOOK(cuMemGetInfo_v2, (size_t * available, size_t *total), (available, total)) {
    device_pool_drain();
    return original(available, total);
}

/* Other calls that take device memory. Each takes at most five words, and ignores the rest. */
#define TAKES_DEVICE_MEMORY(name)                                                                  \
    DRIVER_HOOK(name, (uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e),           \
                (a, b, c, d, e)) {                                                                 \
        CUresult result = original(a, b, c, d, e);                                                 \
        return device_pool_yields(result) ? original(a, b, c, d, e) : result;                      \
    }

TAKES_DEVICE_MEMORY(cuMemAllocPitch_v2)
TAKES_DEVICE_MEMORY(cuMemAllocAsync)
TAKES_DEVICE_MEMORY(cuMemAllocAsync_ptsz)
TAKES_DEVICE_MEMORY(cuMemAllocFromPoolAsync)
TAKES_DEVICE_MEMORY(cuMemAllocFromPoolAsync_ptsz)
TAKES_DEVICE_MEMORY(cuMemCreate)
TAKES_DEVICE_MEMORY(cuArrayCreate_v2)
TAKES_DEVICE_MEMORY(cuArray3DCreate_v2)
TAKES_DEVICE_MEMORY(cuMipmappedArrayCreate)
TAKES_DEVICE_MEMORY(cuModuleLoadData)
TAKES_DEVICE_MEMORY(cuCtxSetLimit)
TAKES_DEVICE_MEMORY(cuCtxCreate_v2)
