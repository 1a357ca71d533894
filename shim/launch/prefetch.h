/* Hints that move managed memory. A hint that fails is dropped. */
#pragma once

#include "cuda/abi.h"
#include "shim/blocks/allocation.h"

/* The hints for one launch or construct. Together they never exceed the GPU's memory. */
typedef struct {
    CUstream stream;
    CUdevice device;
    bool device_known; /* otherwise it is the stream's */
    size_t sent_bytes;
    uintptr_t last_start;
} Prefetcher;

/* Whether UMSHIM_PREFETCH, and the program's own hints, leave this allocation to be prefetched. */
bool prefetch_is_due(const Allocation *allocation);

/* For a launch that names the allocation. */
void prefetch_allocation(Prefetcher *prefetcher, const Allocation *allocation);

/* `span` must lie in one managed block. */
CUresult prefetch_span(Prefetcher *prefetcher, Span span);

/* The program gives its own hint for `span`, so the shim gives none for those allocations.
 * Returns false if it is the shim's host memory, where a hint means nothing and must not fail. */
bool prefetch_yield(Span span);
