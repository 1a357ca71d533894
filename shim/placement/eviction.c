#include "shim/placement/eviction.h"

#include "cuda/driver.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/capture.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"
#include "shim/observe/counters.h"

#define LEAST_YIELD (256 * MIB)
/* The driver pushes out no more than it must. */
#define FULL_BELOW (2 * GRANULE)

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

/* It must not be too much, so a granule that may be there only in part does not count. Nor does
 * what the CPU has taken back, which is free already. */
static size_t bytes_paged_to(CUdevice device) {
    size_t bytes = 0;
    for (uintptr_t start = 0; (start = residency_next_away(start, UINTPTR_MAX));) {
        Block *block = block_map_find(start);
        Span rest = {start, size_max(block ? block_span(block).end : 0, start + GRANULE)};
        start = rest.end;
        if (!block || block->chunk_index)
            continue;
        operations_of(chosen.kind)->notice_touches(rest);
        for (uintptr_t at = rest.start + GRANULE; at + GRANULE < rest.end; at += GRANULE)
            if (residency_of(at - GRANULE) == device && residency_of(at) == device &&
                residency_of(at + GRANULE) == device)
                bytes += GRANULE;
    }
    return bytes - size_min(bytes, moves_queued_bytes());
}

size_t eviction_spare_bytes(void) {
    CUdevice device = 0;
    if (!kind_is(chosen.kind, MOVES) || !residency_bytes_on_gpus() || cu.context_device(&device))
        return 0;
    return kind_is(chosen.kind, DEMAND_PAGED) ? bytes_paged_to(device) : residency_bytes_on(device);
}

/* It does not say which pages it has pushed out, so all come home and placement starts again. */
void eviction_follow_driver(void) {
    Destination destination = {CU_STREAM_LEGACY};
    size_t available = 0;
    size_t total = 0;
    if (kind_is(chosen.kind, DEMAND_PAGED) && residency_bytes_on_gpus() && !capture_any() &&
        moves_prepare(&destination) && !cu.memory_info(&available, &total) &&
        available < FULL_BELOW)
        evict(&destination,
              &(Eviction){ALL_ADDRESSES, destination.device, false, UINT64_MAX, SIZE_MAX / 2});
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
