/* Registration, pointer queries, and device allocations. */
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/hostmem/queries.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/registrations.h"
#include "shim/offload/device_pool.h"
#include "shim/placement/requests.h"
#include "shim/process/objects.h"

DRIVER_HOOKS(cuMemHostRegister, _v2, (void *start, size_t bytes, unsigned flags),
             (start, bytes, flags)) {
    CUresult result = registrations_add(original, span_of(start, bytes), flags);
    if (!result)
        requests_register(span_of(start, bytes));
    return result;
}

DRIVER_HOOK(cuMemHostUnregister, (void *start), (start)) {
    return registrations_remove(original, (uintptr_t)start);
}

DRIVER_HOOKS(cuMemHostGetDevicePointer, _v2, (CUdeviceptr * pointer, void *host, unsigned flags),
             (pointer, host, flags)) {
    Query query;
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_RANGE_OPENS {
        query = queries_prepare((uintptr_t)host);
        result = original(pointer, (void *)query.asked, flags);
    }
    if (!result)
        queries_correct(&query, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer);
    return result;
}

DRIVER_HOOK(cuMemHostGetFlags, (unsigned *flags, void *host), (flags, host)) {
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_RANGE_OPENS
        result = original(flags, (void *)queries_prepare((uintptr_t)host).asked);
    return result;
}

DRIVER_HOOK(cuPointerGetAttribute, (void *value, int attribute, CUdeviceptr pointer),
            (value, attribute, pointer)) {
    Query query;
    CUresult result = CUDA_SUCCESS;
    UNTIL_NO_RANGE_OPENS {
        query = queries_begin(pointer);
        result = original(value, attribute, query.asked);
        queries_end(&query);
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
    UNTIL_NO_RANGE_OPENS {
        query = queries_begin(pointer);
        result = original(count, attributes, values, query.asked);
        queries_end(&query);
    }
    for (unsigned i = 0; !result && i < count; i++)
        queries_correct(&query, attributes[i], values[i]);
    return result;
}

DRIVER_HOOK(cuPointerSetAttribute, (const void *value, int attribute, CUdeviceptr pointer),
            (value, attribute, pointer)) {
    Query query = queries_begin(pointer);
    CUresult result = original(value, attribute, query.asked);
    queries_end(&query);
    return result;
}

DRIVER_HOOK(cuMemGetAddressRange_v2, (CUdeviceptr * start, size_t *bytes, CUdeviceptr pointer),
            (start, bytes, pointer)) {
    Query query = queries_begin(pointer);
    CUresult result = original(start, bytes, query.asked);
    queries_end(&query);
    if (!result) {
        queries_correct(&query, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, start);
        queries_correct(&query, CU_POINTER_ATTRIBUTE_RANGE_SIZE, bytes);
    }
    return result;
}

DRIVER_HOOK(cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes), (pointer, bytes)) {
    bool pooled = objects_role(CALLER()) == CODE_OFFLOAD;
    if (pooled && (*pointer = device_pool_take(bytes)))
        return CUDA_SUCCESS;
    CUresult result = YIELDING(original(pointer, bytes));
    if (pooled && !result)
        device_pool_note(*pointer, bytes);
    return result;
}

/* An allocation may begin where its block does, which the driver would free. */
DRIVER_HOOK(cuMemFreeHost, (void *pointer), (pointer)) {
    return block_map_find((uintptr_t)pointer) ? CUDA_ERROR_INVALID_VALUE : original(pointer);
}

DRIVER_HOOKS(cuMemFreeAsync, _ptsz, (CUdeviceptr pointer, CUstream stream), (pointer, stream)) {
    return block_map_find(pointer) ? CUDA_ERROR_INVALID_VALUE : original(pointer, stream);
}

DRIVER_HOOK(cuMemFree_v2, (CUdeviceptr pointer), (pointer)) {
    if (block_map_find(pointer))
        return CUDA_ERROR_INVALID_VALUE;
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

/* Programs size their allocations by this, so what the shim would give up counts as free. */
DRIVER_HOOK(cuMemGetInfo_v2, (size_t * available, size_t *total), (available, total)) {
    device_pool_drain();
    eviction_release_unnamed();
    CUresult result = original(available, total);
    if (!result && available)
        *available += eviction_spare_bytes();
    return result;
}

/* Other calls that take device memory. Each takes at most eight words, and ignores the rest. */
#define TAKES_DEVICE_MEMORY(name)                                                                  \
    DRIVER_HOOK(name, (WORDS(uintptr_t)), (WORDS())) {                                             \
        return YIELDING(ON_DRIVER_STACK(original, (WORDS())));                                     \
    }
#define WORDS(Type) Type a, Type b, Type c, Type d, Type e, Type f, Type g, Type h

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
TAKES_DEVICE_MEMORY(cuModuleLoadDataEx)
TAKES_DEVICE_MEMORY(cuLibraryLoadData)
TAKES_DEVICE_MEMORY(cuCtxSetLimit)
TAKES_DEVICE_MEMORY(cuCtxCreate_v2)
TAKES_DEVICE_MEMORY(cuCtxCreate_v3)
TAKES_DEVICE_MEMORY(cuCtxCreate_v4)
