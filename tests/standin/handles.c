/* The virtual memory calls, as measured on an H200 with driver 580: they need no context, wait for
 * nothing, and touch the CPU's side of an address only where the CPU is given access. */
#include "tests/standin/memory.h"
#include "tests/standin/streams.h"

#include <stdlib.h>
#include <sys/mman.h>

#define GRANULARITY (2 * MIB)
#define CPU_ACCESS (1U << 31) /* in a region's flags, beside a bit for each GPU */
#define ADDRESSES_ONLY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

typedef struct {
    char *bytes;
    size_t size;
    CUdevice location;
    size_t references;
} Handle;

API(cuMemAddressReserve,
    (CUdeviceptr * start, size_t bytes, size_t alignment, CUdeviceptr wanted, uint64_t flags)) {
    ENTER(NEEDS_INIT);
    if (flags || bytes % GRANULARITY || alignment > GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    static uintptr_t low = 12 * GIB;
    if (!wanted || setting("IGNORE_WANTED_ADDRESS", 0))
        wanted = (low += bytes + 2 * GRANULARITY) - bytes - GRANULARITY;
    char *raw = mmap((void *)wanted, bytes + GRANULARITY, PROT_NONE, ADDRESSES_ONLY, -1, 0);
    if (raw == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *start = align_up((uintptr_t)raw, GRANULARITY);
    munmap(raw, *start - (uintptr_t)raw);
    munmap((char *)*start + bytes, GRANULARITY - (*start - (uintptr_t)raw));
    return CUDA_SUCCESS;
}

API(cuMemAddressFree, (CUdeviceptr start, size_t bytes)) {
    ENTER(NEEDS_INIT);
    if (memory_overlapping((Span){start, start + bytes}))
        return CUDA_ERROR_INVALID_VALUE;
    munmap((void *)start, bytes);
    return CUDA_SUCCESS;
}

API(cuMemCreate, (Handle * *handle, size_t bytes, const CUmemAllocationProp *how, uint64_t flags)) {
    ENTER(NEEDS_INIT);
    bool on_host = how->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
    if (flags || !bytes || bytes % GRANULARITY || how->type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return CUDA_ERROR_INVALID_VALUE;
    if (on_host && (STANDIN_VERSION < 12020 || setting("NO_HOST_HANDLES", 0)))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!on_host && !memory_take_from_gpu(bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = malloc(sizeof **handle);
    **handle = (Handle){mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                        bytes, on_host ? CU_DEVICE_CPU : how->location.id, 1};
    memset((*handle)->bytes + bytes / 2, 0xa5, 512);
    count("handle bytes", bytes);
    return CUDA_SUCCESS;
}

static void drop(Handle *handle) {
    if (--handle->references)
        return;
    if (handle->location >= 0)
        memory_give_to_gpu(handle->size);
    count("handle bytes", -handle->size);
    munmap(handle->bytes, handle->size);
    free(handle);
}

API(cuMemRelease, (Handle * handle)) {
    ENTER(NEEDS_INIT);
    drop(handle);
    return CUDA_SUCCESS;
}

API(cuMemMap, (CUdeviceptr start, size_t bytes, size_t offset, Handle *handle, uint64_t flags)) {
    ENTER(NEEDS_INIT);
    Span span = {start, start + bytes};
    if (offset || bytes != handle->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (flags || start % GRANULARITY || memory_overlapping(span))
        return CUDA_ERROR_INVALID_VALUE;
    handle->references++;
    memory_add((Region){span, MAPPED, .view = handle->bytes, handle->location, handle});
    return CUDA_SUCCESS;
}

static Region *whole_mapping(CUdeviceptr start, size_t bytes) {
    Region *region = memory_find(start);
    bool whole = region && region->type == MAPPED && region->span.start == start &&
                 span_size(region->span) == bytes;
    return whole ? region : NULL;
}

static _Atomic uintptr_t landing;

EXPORT uintptr_t standin_landing(void) {
    return landing;
}

API(cuMemSetAccess, (CUdeviceptr start, size_t bytes, const CUmemAccessDesc *who, size_t number)) {
    ENTER(NEEDS_INIT);
    Region *region = whole_mapping(start, bytes);
    for (; region && number; number--, who++) {
        bool cpu = who->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
        if (region->location >= 0 &&
            (cpu || (who->location.id != region->location && setting("NO_PEERS", 0))))
            return CUDA_ERROR_NOT_SUPPORTED;
        region->flags |= cpu ? CPU_ACCESS : 1U << who->location.id;
        landing = cpu ? start : landing;
        if (cpu &&
            mremap(region->view, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return region ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API(cuMemUnmap, (CUdeviceptr start, size_t bytes)) {
    ENTER(NEEDS_INIT);
    Region *region = whole_mapping(start, bytes);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    if (!sticky_error && streams_use(region->span))
        misuse("%#zx was unmapped while queued work uses it", start);
    bool was_reachable = region->flags & ~CPU_ACCESS;
    if ((region->flags & CPU_ACCESS || setting("UNMAP_TAKES_CPU_SIDE", 0)) &&
        mmap((void *)start, bytes, PROT_NONE, ADDRESSES_ONLY | MAP_FIXED, -1, 0) == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    drop(region->detail);
    memory_remove(region);
    /* The worst moment for a kernel that follows a stored pointer here. */
    if (was_reachable)
        streams_run_kernels();
    return CUDA_SUCCESS;
}

API(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer)) {
    ENTER(NEEDS_INIT);
    *can = device != peer && !setting("NO_PEERS", 0);
    return CUDA_SUCCESS;
}
