/* Pointer queries, and hints. */
#include "tests/standin/paging.h"
#include "tests/standin/streams.h"

static StandinPrefetch prefetches[4096];
static size_t prefetch_count;

static void put_attribute(const Region *region, uintptr_t pointer, int which, void *value) {
    bool on_gpu = region && (region->type == MANAGED || region->location >= 0);
    bool has_host_pointer = !region || (region->type != DEVICE && region->type != MAPPED);
    switch (which) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(Context **)value = region ? region->owner : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(int *)value = on_gpu ? CU_MEMORYTYPE_DEVICE : region ? CU_MEMORYTYPE_HOST : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(uintptr_t *)value = region ? pointer : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(uintptr_t *)value = has_host_pointer ? pointer : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(int *)value = region && region->type == MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = !region ? -2 : region->owner ? region->owner->device : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        if (region)
            *(size_t *)value = which == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? span_size(region->span)
                                                                        : region->span.start;
        break;
    default:
        misuse("pointer attribute %d is not modelled", which);
    }
}

API(cuPointerGetAttribute, (void *value, int which, CUdeviceptr pointer)) {
    ENTER(NEEDS_INIT);
    const Region *region = memory_find(pointer);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    put_attribute(region, pointer, which, value);
    return CUDA_SUCCESS;
}

API(cuPointerGetAttributes,
    (unsigned number, const int *which, void **values, CUdeviceptr pointer)) {
    ENTER(NEEDS_INIT);
    for (unsigned i = 0; i < number; i++)
        put_attribute(memory_find(pointer), pointer, which[i], values[i]);
    return CUDA_SUCCESS;
}

API(cuPointerSetAttribute, (const void *value, int which, CUdeviceptr pointer)) {
    ENTER(NEEDS_INIT);
    return value && which && memory_find(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API(cuMemGetAddressRange_v2, (CUdeviceptr * start, size_t *bytes, CUdeviceptr pointer)) {
    ENTER(NEEDS_CONTEXT);
    const Region *region = memory_find(pointer);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    *start = region->span.start;
    *bytes = span_size(region->span);
    return CUDA_SUCCESS;
}

API(cuMemHostGetDevicePointer_v2, (CUdeviceptr * pointer, uintptr_t host, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    const Region *region = memory_find(host);
    if (flags || !region || (region->type != PINNED && region->type != REGISTERED))
        return CUDA_ERROR_INVALID_VALUE;
    *pointer = host;
    return CUDA_SUCCESS;
}

API(cuMemHostGetFlags, (unsigned *flags, uintptr_t host)) {
    ENTER(NEEDS_CONTEXT);
    const Region *region = memory_find(host);
    if (!region || (region->type != PINNED && region->type != REGISTERED))
        return CUDA_ERROR_INVALID_VALUE;
    *flags = region->flags | CU_MEMHOST_DEVICEMAP;
    return CUDA_SUCCESS;
}

static CUresult check_hint(uintptr_t start, size_t bytes, CUdevice device) {
    const Region *region = memory_find(start);
    if (!region && bytes && device_has("PAGEABLE", 0))
        return CUDA_SUCCESS;
    if (!bytes || !region || region->type != MANAGED || start + bytes > region->span.end)
        return CUDA_ERROR_INVALID_VALUE;
    return device < CU_DEVICE_CPU || device >= device_count() ? CUDA_ERROR_INVALID_DEVICE
                                                              : CUDA_SUCCESS;
}

static bool run_prefetch(Work *work) {
    if (memory_find(work->uses[0].start))
        paging_prefetch(memory_find(work->uses[0].start), work->uses[0],
                        (CUdevice)(intptr_t)work->data);
    return true;
}

static CUresult prefetch(StandinPrefetch hint, CUstream default_stream) {
    Stream *stream = streams_resolve(hint.stream, default_stream);
    CUresult error = check_hint(hint.start, hint.bytes, hint.device);
    if (error || (error = streams_refuse_if_captured(stream)))
        return error;
    if (prefetch_count < COUNT_OF(prefetches))
        prefetches[prefetch_count++] = hint;
    return streams_submit(stream, (Work){run_prefetch,
                                         {{hint.start, hint.start + hint.bytes}},
                                         .data = (void *)(intptr_t)hint.device});
}

EXPORT const StandinPrefetch *standin_prefetch(size_t index) {
    return index < prefetch_count ? &prefetches[index] : NULL;
}

STREAM_API(cuMemPrefetchAsync, _ptsz,
           (CUdeviceptr start, size_t bytes, CUdevice device, CUstream stream),
           (start, bytes, device, stream)) {
    return prefetch((StandinPrefetch){start, bytes, device, stream, 1}, default_stream);
}

API(cuMemAdvise, (CUdeviceptr start, size_t bytes, int advice, CUdevice device)) {
    ENTER(NEEDS_CONTEXT);
    count("advice", 1);
    CUresult error = advice ? check_hint(start, bytes, device) : CUDA_ERROR_INVALID_VALUE;
    if (!error && memory_find(start))
        paging_advise(memory_find(start), (Span){start, start + bytes}, advice, device);
    return error;
}

/* Each attribute is answered with whether the range has any advice. */
API(cuMemRangeGetAttribute, (int *value, size_t size, int which, CUdeviceptr start, size_t bytes)) {
    ENTER(NEEDS_CONTEXT);
    CUresult error =
        which && size == sizeof *value ? check_hint(start, bytes, 0) : CUDA_ERROR_INVALID_VALUE;
    if (!error)
        *value = paging_advised_bytes(memory_find(start), (Span){start, start + bytes}) > 0;
    return error;
}

API(cuMemRangeGetAttributes, (int **values, const size_t *sizes, const int *which, size_t number,
                              CUdeviceptr start, size_t bytes)) {
    return number == 1 ? cuMemRangeGetAttribute(*values, *sizes, *which, start, bytes)
                       : CUDA_ERROR_NOT_SUPPORTED;
}

/* It takes managed memory only by whole allocations, and ordinary memory where kernels reach it. */
STREAM_API(cuStreamAttachMemAsync, _ptsz,
           (CUstream stream, CUdeviceptr start, size_t bytes, unsigned flags),
           (stream, start, bytes, flags)) {
    const Region *region = memory_find(start);
    bool valid = region ? region->type == MANAGED && (!bytes || bytes == span_size(region->span))
                        : bytes && device_has("PAGEABLE", 0);
    return valid && flags ? streams_refuse_if_captured(streams_resolve(stream, default_stream))
                          : CUDA_ERROR_INVALID_VALUE;
}

#if STANDIN_VERSION >= 13000
static bool run_discard(Work *work) {
    paging_discard(memory_find(work->uses[0].start), work->uses[0]);
    return true;
}

STREAM_API(cuMemDiscardBatchAsync, _ptsz,
           (const CUdeviceptr *starts, const size_t *sizes, size_t number, uint64_t flags,
            CUstream stream),
           (starts, sizes, number, flags, stream)) {
    CUresult error = flags || stream <= CU_STREAM_LEGACY ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    for (size_t i = 0; !error && i < number; i++)
        if (!(error = check_hint(starts[i], sizes[i], 0)) && memory_find(starts[i]))
            error = streams_submit(streams_resolve(stream, default_stream),
                                   (Work){run_discard, {{starts[i], starts[i] + sizes[i]}}});
    return error;
}
#endif

#if STANDIN_VERSION >= 12020
static CUdevice device_at(CUmemLocation location) {
    if (location.type == CU_MEM_LOCATION_TYPE_HOST)
        return CU_DEVICE_CPU;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id >= 0 ? location.id
                                                                            : INT32_MAX;
}

STREAM_API(cuMemPrefetchAsync_v2, _ptsz,
           (CUdeviceptr start, size_t bytes, CUmemLocation location, unsigned flags,
            CUstream stream),
           (start, bytes, location, flags, stream)) {
    return flags ? CUDA_ERROR_INVALID_VALUE
                 : prefetch((StandinPrefetch){start, bytes, device_at(location), stream, 2},
                            default_stream);
}

API(cuMemAdvise_v2, (CUdeviceptr start, size_t bytes, int advice, CUmemLocation location)) {
    return cuMemAdvise(start, bytes, advice, device_at(location));
}
#endif
