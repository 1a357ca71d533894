#include "shim/gpu/prefetch.h"

#include "cuda/driver.h"
#include "shim/base/options.h"
#include "shim/heap/ranges.h"
#include "shim/heap/startup.h"
#include "shim/heap/visit.h"
#include "shim/heap/work.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"

bool prefetch_is_due(const Allocation *allocation) {
    size_t policy = option(OPTION_PREFETCH);
    unsigned settled = policy == PREFETCH_FIRST ? MARK_STEERED | MARK_PREFETCHED : MARK_STEERED;
    return allocation->block->kind == MEMORY_MANAGED && policy != PREFETCH_NEVER &&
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
    if (to_gpu && prefetcher->sent_bytes + bytes > startup.gpu_memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (work_is_captured(prefetcher->stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

    uint64_t began = trace_enabled() ? clock_now() : 0;
    CUcontext current = NULL;
    cu.context_current(&current);
    Visit visit;
    CUresult error = visit_begin(&visit, current ? NULL : startup_context());
    if (!error && !(error = find_device(prefetcher))) {
        work_note();
        error = memory_prefetch((void *)span.start, bytes, prefetcher->device, prefetcher->stream);
    }
    visit_end(&visit);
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
        work_is_captured(prefetcher->stream))
        return;
    prefetcher->last_start = start;
    if (allocation_mark(allocation, MARK_PREFETCHED) || option(OPTION_PREFETCH) == PREFETCH_ALWAYS)
        prefetch_span(prefetcher, allocation_span(allocation));
}

bool prefetch_yield(Span span) {
    Block *block = ranges_find(span.start);
    if (!block || span.end <= span.start)
        return true;
    for (Allocation each = {0}; allocation_next(block, span, &each);)
        allocation_mark(&each, MARK_STEERED);
    work_note();
    return block->kind == MEMORY_MANAGED;
}
