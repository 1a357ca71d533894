#include "shim/hostmem/registrations.h"

#include "cuda/driver.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/events.h"
#include "shim/driver/token.h"
#include "shim/heap/heap.h"
#include "shim/hostmem/queries.h"
#include "shim/hostmem/ranges.h"

static CUresult emulate(Registration entry, unsigned flags, bool in_block) {
    /* Asked first, since taking the token back would wait for the GPU. */
    if (table_find_registration(entry.span, &(Registration){0}))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    CUresult error = token_register(&entry.token, flags);
    if (error)
        return error;
    Addition addition = table_add_registration(&entry);
    if (addition != ADDED) {
        token_unregister(entry.token);
        return addition == NO_ROOM ? CUDA_ERROR_OUT_OF_MEMORY
                                   : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    /* Once it is in the table, a range that is dropped under it is made again. */
    if (!in_block && !ranges_cover_for_program(entry.span)) {
        table_remove_registration(&entry);
        token_unregister(entry.token);
        return CUDA_ERROR_INVALID_VALUE;
    }
    Allocation allocation;
    if (allocation_find(registration_middle(entry.span), &allocation))
        allocation_mark(&allocation, MARK_WATCHED | MARK_HOST_LOCKED);
    return CUDA_SUCCESS;
}

CUresult registrations_add(CUresult (*original)(void *, size_t, unsigned), Span span,
                           unsigned flags) {
    if (span.end <= span.start)
        return original((void *)span.start, span_size(span), flags);
    Registration entry = {span};
    cu.context_current(&entry.context);
    Block *block = block_map_find(span.start);
    if (block)
        heap_register_early_blocks();
    if (block && kind_is(block->kind, GPU_VISIBLE))
        return emulate(entry, flags, true);
    ranges_drop_stale(table_has_stale(span));
    Addition claim = table_add_registration(&entry);
    if (claim == OVERLAPS_RANGE)
        return emulate(entry, flags, false);
    CUresult error = original((void *)span.start, span_size(span), flags);
    if (error && claim == ADDED) {
        table_remove_registration(&entry);
        ranges_losses++;
    }
    return error;
}

/* The driver's call waits for the context, and programs count on that before they free. */
CUresult registrations_remove(CUresult (*original)(void *), uintptr_t start) {
    Registration entry;
    if (!table_registration_at(start, &entry))
        return original((void *)queries_prepare(start).asked);
    if (entry.token && entry.span.start != start)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult error = entry.token ? token_unregister(entry.token) : original((void *)start);
    if (error)
        return error;
    table_remove_registration(&entry);
    ranges_losses += !entry.token;
    return CUDA_SUCCESS;
}

ON_EVENT(context_gone, (CUcontext context)) {
    for (Registration entry = {0}; table_take_registration_of(context, &entry);)
        if (entry.token)
            token_discard(entry.token);
        else
            ranges_losses++;
}
