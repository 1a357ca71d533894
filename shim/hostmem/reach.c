#include "shim/hostmem/reach.h"

#include "cuda/memory.h"
#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/units.h"
#include "shim/blocks/allocation.h"
#include "shim/driver/events.h"
#include "shim/driver/fence.h"
#include "shim/hostmem/address_kind.h"
#include "shim/hostmem/host_ranges.h"
#include "shim/observe/counters.h"

#include <sched.h>
#include <unistd.h>

#define DEVICE_CACHE_BITS 10
/* Heap windows grow by this much, so that few are needed. */
#define HEAP_TILE MIB
/* What may be leftover bytes in a struct must not lock, and so populate, more than this. */
#define MOST_ON_A_GUESS (256 * MIB)
/* A kernel may be waiting for the host, so a launch never waits for it without bound. */
#define LAUNCH_PATIENCE SECOND

atomic_bool reach_host_named;

/* Granules of device memory, each with the generation in which it was seen. */
static _Atomic uint64_t device_granules[1 << DEVICE_CACHE_BITS];
static atomic_uint device_generation;

void reach_forget_device_memory(void) {
    device_generation++;
}

ON_EVENT(context_gone, (CUcontext context)) {
    (void)context;
    reach_forget_device_memory();
}

/* The driver knows a window too, which may be stale, too short, or closing in another thread. So
 * both questions are asked under the lock. */
static bool is_known_without_window(uintptr_t address) {
    if (LIKELY(!host_ranges_openings()))
        return true;
    host_ranges_lock();
    bool known = !host_ranges_touch((Span){address, address + 1}) && memory_type(address);
    host_ranges_unlock();
    return known;
}

Reachability reach_of(uintptr_t address) {
    uint64_t granule = address >> GRANULE_SHIFT;
    uint64_t entry = granule << 32 | RELAXED_LOAD(&device_generation);
    _Atomic uint64_t *slot = &device_granules[hash_word(granule, DEVICE_CACHE_BITS)];
    if (RELAXED_LOAD(slot) == entry)
        return IN_DEVICE_MEMORY;
    int type = memory_type(address);
    if (type != CU_MEMORYTYPE_DEVICE)
        return type && is_known_without_window(address) ? IN_PINNED_MEMORY : IN_ORDINARY_MEMORY;
    RELAXED_STORE(slot, entry);
    return IN_DEVICE_MEMORY;
}

static Span around(uintptr_t address, size_t distance, size_t alignment) {
    return (Span){align_down(address - size_min(address, distance), alignment),
                  align_up(address + distance + 1, alignment)};
}

/* What must be registered. The ends of the object are unknown, but a small block is shorter than
 * the threshold, a stack object lies above the running frame, and static data is taken whole. */
static Span needed_span(Region region, uintptr_t address) {
    size_t page = (size_t)getpagesize();
    size_t threshold = size_min(size_max(option(OPTION_THRESHOLD), page), GIB);
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (region.kind == REGION_HEAP)
        return span_common(around(address, threshold, page), region.bounds);
    if (region.kind == REGION_STACK)
        return (Span){align_down(size_min(address, size_max(frame, region.bounds.start)), page),
                      region.bounds.end};
    /* Another thread's heap may have lasting windows, which end anywhere. */
    return span_common((Span){address, address + (region.kind == REGION_OTHER ? threshold : 1)},
                       region.bounds);
}

static Span wanted_span(Region region, Span needed) {
    size_t page = (size_t)getpagesize();
    if (region.kind == REGION_HEAP)
        return span_common(
            (Span){align_down(needed.start, HEAP_TILE), align_up(needed.end, HEAP_TILE)},
            region.bounds);
    if (region.kind == REGION_STACK)
        return needed;
    if (region.kind == REGION_STATIC)
        return (Span){align_down(region.bounds.start, page), align_up(region.bounds.end, page)};
    return region.bounds;
}

/* A setting that has sent large requests to the normal heap, where no threshold would help. */
static Fallback fallback_by_setting(void) {
    static const Fallback causes[] = {FALLBACK_PIN_LIMIT, FALLBACK_MAX_SIZE, FALLBACK_EXCLUDED};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (fallback_tallies[causes[i]].count)
            return causes[i];
    return FALLBACK_NONE;
}

static void tell(Region region, uintptr_t address, bool certain, const char *kernel) {
    static const char *const names[] = {[REGION_STATIC] = "static data",
                                        [REGION_STACK] = "the stack",
                                        [REGION_HEAP] = "a small heap block",
                                        [REGION_OTHER] = "ordinary memory"};
    static atomic_bool told[2];
    if (atomic_exchange(&told[certain], true))
        return;
    size_t size = region.kind == REGION_HEAP ? address_heap_block_size(address) : 0;
    size_t threshold = size >= KIB ? (size_t)1 << floor_log2(size) : 0;
    Fallback cause = fallback_by_setting();
    LogLevel level = certain ? LOG_WARN : LOG_INFO;
    if (region.kind == REGION_STATIC || region.kind == REGION_STACK)
        log_line(level,
                 "kernel %s names %s, which was registered in place; kernels read it slowly, "
                 "and no threshold changes that",
                 kernel, names[region.kind]);
    else if (cause && (!size || size >= option(OPTION_THRESHOLD)))
        log_line(level,
                 "kernel %s names %s, which was registered in place; it may be a request that fell "
                 "back (%s)",
                 kernel, names[region.kind], fallback_names[cause].explanation);
    else
        log_line(level,
                 "kernel %s names %s, which was registered in place; if it is from malloc, "
                 "UMSHIM_THRESHOLD=%zu%s makes it a large allocation",
                 kernel, names[region.kind], threshold / KIB, threshold ? "K" : "");
}

static void open_window(Region region, uintptr_t address, bool certain, const char *kernel) {
    Span needed = needed_span(region, address);
    Span gap = host_ranges_gap(needed);
    /* A thread's heap is mapped only as far as it has grown. */
    if (!span_size(gap) || (gap.start > address && !address_is_readable(gap.start)))
        return;
    if (region.kind == REGION_HEAP)
        address_hold_heap();
    bool read_only = false;
    Span extent = address_extent(address, wanted_span(region, needed), &read_only);
    if (!certain && span_size(extent) > MOST_ON_A_GUESS)
        extent = span_common(extent, around(address, MOST_ON_A_GUESS / 2, GRANULE));
    static const WindowState states[] = {[REGION_STATIC] = WINDOW_STATIC,
                                         [REGION_STACK] = WINDOW_LASTING,
                                         [REGION_HEAP] = WINDOW_LASTING,
                                         [REGION_OTHER] = WINDOW_IN_USE};
    size_t added = host_ranges_open(extent, states[region.kind], read_only);
    if (added) {
        counter_add(COUNTER_REACHES, 1);
        counter_add(COUNTER_REACHED_BYTES, added);
        tell(region, address, certain, kernel);
    }
}

void reach_address(Reach *reach, uintptr_t address, bool certain, const char *kernel) {
    Guard guard = guard_enter();
    Allocation refused;
    Region region = allocation_find(address, &refused)
                        ? (Region){certain ? REGION_OTHER : REGION_NONE, allocation_span(&refused)}
                        : address_classify(address, certain);
    if (region.kind != REGION_NONE) {
        reach_note_host_use();
        if (!reach->holding)
            host_ranges_lock();
        open_window(region, address, certain, kernel);
        reach->holding = host_ranges_in_use();
        if (!reach->holding)
            host_ranges_unlock();
    }
    guard_leave(guard);
}

void reach_finish(Reach *reach, CUstream stream) {
    if (LIKELY(!reach->holding)) {
        host_ranges_sweep();
        return;
    }
    uint64_t launch = host_ranges_spend();
    host_ranges_unlock();
    uint64_t deadline = clock_now() + LAUNCH_PATIENCE;
    bool idle = false;
    while (!(idle = fence_stream_idle(stream)) && clock_now() < deadline)
        sched_yield();
    if (idle)
        host_ranges_close_finished(launch);
}
