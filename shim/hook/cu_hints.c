/* The program's own prefetches and advice. */
#include "cuda/memory.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/queries.h"
#include "shim/placement/requests.h"

#define SPAN ((Span){start, start + bytes})

DRIVER_HOOKS(cuMemPrefetchAsync, _ptsz,
             (CUdeviceptr start, size_t bytes, CUdevice device, CUstream stream),
             (start, bytes, device, stream)) {
    return requests_prefetch(SPAN, device, STREAM_MEANT(stream))
               ? original(start, bytes, device, stream)
               : CUDA_SUCCESS;
}

DRIVER_HOOKS(cuMemPrefetchAsync_v2, _ptsz,
             (CUdeviceptr start, size_t bytes, CUmemLocation location, unsigned flags,
              CUstream stream),
             (start, bytes, location, flags, stream)) {
    return requests_prefetch(SPAN, memory_device_at(location), STREAM_MEANT(stream))
               ? original(start, bytes, location, flags, stream)
               : CUDA_SUCCESS;
}

DRIVER_HOOK(cuMemAdvise, (CUdeviceptr start, size_t bytes, int advice, CUdevice device),
            (start, bytes, advice, device)) {
    return requests_advise(SPAN, advice, device) ? original(start, bytes, advice, device)
                                                 : CUDA_SUCCESS;
}

DRIVER_HOOK(cuMemAdvise_v2, (CUdeviceptr start, size_t bytes, int advice, CUmemLocation location),
            (start, bytes, advice, location)) {
    return requests_advise(SPAN, advice, memory_device_at(location))
               ? original(start, bytes, advice, location)
               : CUDA_SUCCESS;
}

/* Each location serves the ranges from its entry in `firsts` up to the next one's. */
#define PREFETCH_BATCH(name)                                                                       \
    DRIVER_HOOKS(name, _ptsz,                                                                      \
                 (CUdeviceptr * starts, size_t * sizes, size_t count, CUmemLocation * locations,   \
                  size_t * firsts, size_t location_count, uint64_t flags, CUstream stream),        \
                 (starts, sizes, count, locations, firsts, location_count, flags, stream)) {       \
        return prefetch_batch(starts, sizes, count, locations, firsts, location_count,             \
                              STREAM_MEANT(stream))                                                \
                   ? original(starts, sizes, count, locations, firsts, location_count, flags,      \
                              stream)                                                              \
                   : CUDA_SUCCESS;                                                                 \
    }

static bool prefetch_batch(const CUdeviceptr *starts, const size_t *sizes, size_t count,
                           const CUmemLocation *locations, const size_t *firsts,
                           size_t location_count, CUstream stream) {
    bool valid = starts && sizes && locations && firsts && location_count;
    bool possible = true;
    for (size_t i = 0, which = 0; valid && i < count; i++) {
        while (which + 1 < location_count && firsts[which + 1] <= i)
            which++;
        possible &= requests_prefetch((Span){starts[i], starts[i] + sizes[i]},
                                      memory_device_at(locations[which]), stream);
    }
    return possible;
}

PREFETCH_BATCH(cuMemPrefetchBatchAsync)

/* A discard leaves any contents at all, so the old ones will do. */
PREFETCH_BATCH(cuMemDiscardAndPrefetchBatchAsync)

DRIVER_HOOKS(cuMemDiscardBatchAsync, _ptsz,
             (CUdeviceptr * starts, size_t *sizes, size_t count, uint64_t flags, CUstream stream),
             (starts, sizes, count, flags, stream)) {
    bool possible = true;
    for (size_t i = 0; starts && sizes && i < count; i++)
        possible &= requests_discard((Span){starts[i], starts[i] + sizes[i]}, STREAM_MEANT(stream));
    return possible ? original(starts, sizes, count, flags, stream) : CUDA_SUCCESS;
}

/* It would apply to a whole block, and changes nothing where the CPU may use that at any time. */
DRIVER_HOOKS(cuStreamAttachMemAsync, _ptsz,
             (CUstream stream, CUdeviceptr start, size_t bytes, unsigned flags),
             (stream, start, bytes, flags)) {
    return block_map_find(start) ? CUDA_SUCCESS : original(stream, start, bytes, flags);
}

/* Only what the program has given hints for, or could have without the shim, shows them. */
static CUdeviceptr range_asked(CUdeviceptr start) {
    Allocation allocation;
    return session.gpus.can.pageable ||
                   (allocation_find(start, &allocation) &&
                    (allocation.marks & (MARK_STEERED | MARK_HOST_LOCKED)) == MARK_STEERED)
               ? start
               : queries_prepare(start).asked;
}

DRIVER_HOOK(cuMemRangeGetAttribute,
            (void *value, size_t size, int attribute, CUdeviceptr start, size_t bytes),
            (value, size, attribute, start, bytes)) {
    return original(value, size, attribute, range_asked(start), bytes);
}

DRIVER_HOOK(cuMemRangeGetAttributes,
            (void **values, size_t *sizes, int *attributes, size_t count, CUdeviceptr start,
             size_t bytes),
            (values, sizes, attributes, count, start, bytes)) {
    return original(values, sizes, attributes, count, range_asked(start), bytes);
}
