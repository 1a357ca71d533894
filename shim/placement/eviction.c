#include "shim/placement/eviction.h"

#include "cuda/driver.h"
#include "shim/base/guard.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"
#include "shim/observe/counters.h"

#define LEAST_YIELD (256 * MIB)

typedef struct {
    Span within;
    CUdevice device;
    bool elsewhere; /* on any GPU but that */
    uint64_t stale_below;
    size_t wanted;
    bool yielding;
} Eviction;

static bool is_victim(const Eviction *eviction, uintptr_t at) {
    CUdevice place = residency_of(at);
    return place != CU_DEVICE_CPU && (place == eviction->device) != eviction->elsewhere &&
           residency_granule(at)->used_in < size_max(eviction->stale_below, 1);
}

static size_t evict(Destination *destination, const Eviction *eviction) {
    size_t moved = 0;
    uintptr_t at = eviction->within.start;
    while (moved < eviction->wanted && (at = residency_next_away(at, eviction->within.end))) {
        Block *block = block_map_find(at);
        Move move = {
            {at, at}, CU_DEVICE_CPU, .needed = eviction->yielding, .exact = !eviction->yielding};
        /* A run is taken to its end if that is near, since cutting a piece costs more. */
        while (block && move.span.end < eviction->within.end &&
               block_map_find(move.span.end) == block && is_victim(eviction, move.span.end) &&
               span_size(move.span) < align_up(eviction->wanted - moved, LEAST_YIELD))
            move.span.end += GRANULE;
        at = size_max(move.span.end, at + GRANULE);
        if (!span_size(move.span))
            continue;
        if (moves_make(destination, block->kind, &move) && !move.moved)
            break;
        /* It counts as a touch, so that data which is pushed out again and again stays home. */
        if (eviction->yielding)
            residency_note_touch(move.span);
        moved += move.moved;
    }
    counter_add(COUNTER_EVICTED_BYTES, moved);
    return moved;
}

void eviction_make_room(Destination *destination, size_t needed, uint64_t stale_below) {
    evict(destination, &(Eviction){ALL_ADDRESSES, destination->device, false, stale_below,
                                   needed - moves_room(destination)});
}

void eviction_from_other_gpus(Destination *destination, Span span, uint64_t stale_below) {
    evict(destination, &(Eviction){span, destination->device, true, stale_below, span_size(span)});
}

/* The driver itself pushes managed pages out. */
static bool holds_gpu_memory(void) {
    return kind_is(chosen.kind, SHIM_PAGED) && residency_bytes_on_gpus();
}

size_t eviction_spare_bytes(void) {
    CUdevice device = 0;
    return holds_gpu_memory() && !cu.context_device(&device) ? residency_bytes_on(device) : 0;
}

static bool is_unnamed_and_away(const Block *block, uintptr_t at) {
    return block_map_find(at) == block && residency_of(at) != CU_DEVICE_CPU &&
           !allocation_any_marked((Span){at, at + GRANULE}, MARK_PLACED | MARK_STEERED);
}

void eviction_release_unnamed(void) {
    if (!kind_is(chosen.kind, DEMAND_PAGED) || guard_depth || !residency_bytes_on_gpus())
        return;
    for (uintptr_t at = 0; (at = residency_next_away(at, UINTPTR_MAX)); at += GRANULE) {
        Block *block = block_map_find(at);
        Span run = {at, at};
        while (block && is_unnamed_and_away(block, run.end))
            run.end += GRANULE;
        if (span_size(run))
            operations_of(chosen.kind)->fetch(run);
    }
}

/* The call may be for any GPU. Freed memory goes first, and then half of the rest each time. */
bool eviction_yield(void) {
    Destination destination = {CU_STREAM_LEGACY, .device_known = true};
    if (!holds_gpu_memory() || !moves_prepare(&destination))
        return false;
    Eviction eviction = {
        ALL_ADDRESSES, CU_DEVICE_CPU, true, 0, size_max(residency_bytes_on_gpus() / 2, LEAST_YIELD),
        true};
    if (evict(&destination, &eviction))
        return true;
    eviction.stale_below = UINT64_MAX;
    return evict(&destination, &eviction);
}
