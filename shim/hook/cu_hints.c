/* The program's own prefetches and advice. */
#include "cuda/memory.h"
#include "shim/hook/driver_hook.h"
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
DRIVER_HOOKS(cuMemPrefetchBatchAsync, _ptsz,
             (CUdeviceptr * starts, size_t *sizes, size_t count, CUmemLocation *locations,
              size_t *firsts, size_t location_count, uint64_t flags, CUstream stream),
             (starts, sizes, count, locations, firsts, location_count, flags, stream)) {
    bool valid = starts && sizes && locations && firsts && location_count;
    bool possible = true;
    for (size_t i = 0, which = 0; valid && i < count; i++) {
        while (which + 1 < location_count && firsts[which + 1] <= i)
            which++;
        possible &= requests_prefetch((Span){starts[i], starts[i] + sizes[i]},
                                      memory_device_at(locations[which]), STREAM_MEANT(stream));
    }
    return possible
               ? original(starts, sizes, count, locations, firsts, location_count, flags, stream)
               : CUDA_SUCCESS;
}
