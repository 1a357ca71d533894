#include "shim/hostmem/reach.h"

#include "cuda/memory.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/capture.h"
#include "shim/driver/events.h"
#include "shim/driver/session.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/small_heap.h"
#include "shim/hostmem/stack_ranges.h"
#include "shim/hostmem/table.h"
#include "shim/kinds/budget.h"
#include "shim/observe/counters.h"

#define DEVICE_CACHE_BITS 10

/* Registering static data makes all of it resident, and most of a Fortran program's may never be
 * used. More than this needs a good sign, and more than this share of the limit a pointer into it.
 */
#define SMALL_SEGMENT (16 * MIB)
#define SHARE_FOR_A_SEGMENT 4
#define NEIGHBOURHOOD (128 * KIB)

/* An array of numbers must cost a region little. */
#define MOST_SCANNED (4 * KIB)
#define MOST_MISSES 8

_Atomic Need reach_need;
atomic_size_t reach_heap_bytes;

static atomic_size_t signs; /* that call for more than has been covered */
static atomic_size_t covered_after;
static atomic_bool stack_named;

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

Reachability reach_of(uintptr_t address) {
    uint64_t granule = address >> GRANULE_SHIFT;
    uint64_t seen = granule << 32 | RELAXED_LOAD(&device_generation);
    _Atomic uint64_t *slot = &device_granules[hash_word(granule, DEVICE_CACHE_BITS)];
    if (RELAXED_LOAD(slot) == seen)
        return IN_DEVICE_MEMORY;
    Entry entry = table_entry_at(address);
    if (entry != ENTRY_NONE)
        return entry == ENTRY_PROGRAMS ? IN_PINNED_MEMORY : IN_REACHED_MEMORY;
    int type = memory_type(address);
    if (type != CU_MEMORYTYPE_DEVICE)
        return type && !table_touches((Span){address, address + 1}) ? IN_PINNED_MEMORY
                                                                    : IN_OTHER_MEMORY;
    RELAXED_STORE(slot, seen);
    return IN_DEVICE_MEMORY;
}

void reach_raise(Need need) {
    for (Need known = reach_need; known < need;)
        if (atomic_compare_exchange_weak(&reach_need, &known, need))
            break;
}

static bool registers(void) {
    return option(OPTION_REACH) != REACH_OFF && session.gpus.can.same_pointer &&
           !session.gpus.can.pageable;
}

bool reach_is_possible(void) {
    return registers() || session.gpus.can.pageable;
}

static size_t cover(Span span) {
    size_t added = ranges_cover(span);
    if (!added)
        return 0;
    counter_add(COUNTER_REACHES, 1);
    counter_add(COUNTER_REACHED_BYTES, added);
    LOG_ONCE(LOG_INFO, "kernels are handed host memory, so small, static and stack data are "
                       "registered in place, where kernels read them across the link");
    return added;
}

static bool is_touched(uintptr_t address) {
    unsigned char resident = 0;
    return !mincore((void *)align_down(address, (size_t)getpagesize()), 1, &resident) &&
           resident & 1;
}

/* A doubtful word in a large segment may still point to a small object there. */
static Need need_for_static(Segment *segment, uintptr_t word, bool reached, bool convincing) {
    bool is_large = span_size(segment->span) > SMALL_SEGMENT && !segment->named;
    if (is_large && segment->writable && !convincing)
        convincing = address_starts_array(word) || (!reached && is_touched(word));
    if (is_large && !convincing) {
        Span around = {align_down(word, NEIGHBOURHOOD),
                       align_up(word + NEIGHBOURHOOD, NEIGHBOURHOOD)};
        if (!reached && registers())
            cover(span_common(segment->span, around));
    } else if (!reached || !segment->named) {
        segment->named = true;
        signs++;
    }
    return convincing ? NEED_CERTAIN : NEED_LIKELY;
}

/* Padding often holds the address of a frame that has returned. */
static bool is_below_own_frame(uintptr_t word) {
    Span stack = address_own_stack();
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return span_holds(stack, frame) && span_holds((Span){stack.start, frame}, word);
}

bool reach_word(uintptr_t word, Reachability where, WordRole role) {
    if (is_below_own_frame(word))
        return false;
    bool reached = where == IN_REACHED_MEMORY;
    bool convincing =
        role == WORD_POINTER || (role == WORD_ARGUMENT && word > ADDRESS_LARGEST_COUNT);
    Need need = convincing ? NEED_CERTAIN : NEED_LIKELY;
    int saved_errno = errno;
    Segment *segment = address_segment_at(word);
    bool ordinary = segment || reached || address_is_ordinary(word);
    if (segment) {
        need = need_for_static(segment, word, reached, convincing);
    } else if (ordinary && !reached && registers()) {
        if (small_heap_holds(word)) {
            small_heap_hold();
            small_heap_note(word);
        } else {
            stack_ranges_note(word);
            stack_named = true;
        }
        signs++;
    }
    if (ordinary)
        reach_note_need(need);
    errno = saved_errno;
    return ordinary;
}

/* Reading what is on the GPU would fetch it, and a clause's host memory may be long gone. */
static bool can_read(uintptr_t address) {
    Allocation allocation;
    if (!allocation_find(address, &allocation))
        return !block_map_find(address) && address_is_ordinary(address);
    return !(allocation.marks & MARK_PROTECTED) &&
           (!kind_is(allocation.block->kind, MOVES) || residency_of(address) == CU_DEVICE_CPU);
}

void reach_scan(Span object) {
    uintptr_t at = align_up(object.start, sizeof at);
    if (RELAXED_LOAD(&reach_need) > NEED_LIKELY || at + sizeof at > object.end || !can_read(at))
        return;
    uintptr_t end = size_min(size_min(object.end, at + MOST_SCANNED), align_up(at + 1, GRANULE));
    AddressSpace space = address_space();
    for (size_t misses = 0; at + sizeof at <= end && misses < MOST_MISSES; at += sizeof at) {
        uintptr_t word = *(const volatile uintptr_t *)at;
        if (!address_plausible(&space, word))
            continue;
        bool matters = reach_need
                           ? span_holds(address_own_stack(), word) || address_segment_at(word)
                           : block_map_find(word) || address_is_ordinary(word);
        if (!matters)
            misses++;
        else if (block_map_find(word))
            reach_note_need(NEED_LIKELY);
        else
            reach_word(word, reach_of(word), WORD_IN_STRUCT);
    }
}

static bool is_wanted(const Segment *segment, Need need) {
    size_t size = span_size(segment->span);
    if (segment->named ||
        (need == NEED_EVERYTHING && (segment->writable || segment->in_executable)))
        return true;
    if (size <= SMALL_SEGMENT && segment->in_executable)
        return true;
    return need == NEED_CERTAIN && segment->writable &&
           size <= budget_pin_limit() / SHARE_FOR_A_SEGMENT;
}

static void cover_heap(Span heap) {
    reach_heap_bytes += cover(heap);
}

static void cover_process(Need need) {
    small_heap_each(cover_heap);
    const Segment *segment = NULL;
    for (size_t i = 0; (segment = address_segment(i)); i++)
        if (is_wanted(segment, need))
            cover(segment->span);
}

static size_t count_changes(Need need) {
    return need + signs + small_heap_growths + ranges_losses;
}

void reach_catch_up(CUstream stream) {
    static _Thread_local size_t seen;
    static _Thread_local uintptr_t lowest_frame;
    Need need = reach_need;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if ((LIKELY(count_changes(need) == seen) && frame >= lowest_frame) || !registers() ||
        capture_holds(stream))
        return;
    int saved_errno = errno;
    small_heap_hold();
    seen = count_changes(need);
    if (covered_after != seen) {
        cover_process(need);
        covered_after = seen;
    }
    if (need > NEED_LIKELY || stack_named)
        stack_ranges_cover(frame, cover);
    lowest_frame = frame;
    errno = saved_errno;
}

bool reach_begin_launch(CUstream stream) {
    if (UNLIKELY(option(OPTION_REACH) == REACH_ALL)) {
        kernel_use_note(&kernels_use_host);
        reach_note_need(NEED_EVERYTHING);
    }
    for (;;) {
        ranges_drop_stale(false);
        size_t losses = ranges_losses;
        if (UNLIKELY(RELAXED_LOAD(&reach_need)))
            reach_catch_up(stream);
        if (LIKELY(!table_claims))
            return false;
        ranges_begin_use();
        if (LIKELY(losses == ranges_losses))
            return true;
        ranges_end_use();
    }
}
