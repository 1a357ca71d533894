#include "shim/launch/prefetch.h"

#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/options.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/call.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/driver/session.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"

bool prefetch_is_due(const Allocation *allocation) {
    size_t policy = option(OPTION_PREFETCH);
    unsigned settled = policy == PREFETCH_FIRST ? MARK_STEERED | MARK_PREFETCHED : MARK_STEERED;
    return kind_is(allocation->block->kind, DEMAND_PAGED) && policy != PREFETCH_NEVER &&
           !(allocation->marks & settled);
}

static CUresult find_device(Prefetcher *prefetcher) {
    CUresult error = CUDA_SUCCESS;
    if (!prefetcher->device_known)
        error = cu.stream_device ? cu.stream_device(prefetcher->stream, &prefetcher->device)
                                 : cu.context_device(&prefetcher->device);
    prefetcher->device_known = !error;
    return error;
}

CUresult prefetch_span(Prefetcher *prefetcher, Span span) {
    size_t bytes = span_size(span);
    bool to_gpu = !prefetcher->device_known || prefetcher->device != CU_DEVICE_CPU;
    if (to_gpu && prefetcher->sent_bytes + bytes > session.gpu_memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (capture_holds(prefetcher->stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

    uint64_t began = trace_enabled() ? clock_now() : 0;
    CUcontext current = NULL;
    cu.context_current(&current);
    DriverCall call;
    CUresult error = driver_enter(&call, current ? NULL : session_context());
    if (!error && !(error = find_device(prefetcher))) {
        contexts_note();
        error = memory_prefetch((void *)span.start, bytes, prefetcher->device, prefetcher->stream);
    }
    driver_leave(&call);
    if (error)
        return error;
    prefetcher->sent_bytes += bytes;
    counter_add(COUNTER_PREFETCHES, 1);
    counter_add(COUNTER_PREFETCHED_BYTES, bytes);
    if (trace_enabled())
        trace_span("prefetch", to_gpu ? "to the GPU" : "to the host", began, bytes);
    return CUDA_SUCCESS;
}

void prefetch_allocation(Prefetcher *prefetcher, const Allocation *allocation) {
    uintptr_t start = (uintptr_t)allocation->start;
    if (!prefetch_is_due(allocation) || start == prefetcher->last_start ||
        capture_holds(prefetcher->stream))
        return;
    prefetcher->last_start = start;
    if (allocation_mark(allocation, MARK_PREFETCHED) || option(OPTION_PREFETCH) == PREFETCH_ALWAYS)
        prefetch_span(prefetcher, allocation_span(allocation));
}

bool prefetch_yield(Span span) {
    Block *block = block_map_find(span.start);
    if (!block || span.end <= span.start)
        return true;
    for (Allocation each = {0}; allocation_next(block, span, &each);)
        allocation_mark(&each, MARK_STEERED);
    contexts_note();
    return kind_is(block->kind, DEMAND_PAGED);
}
