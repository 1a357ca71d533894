#include "shim/hostmem/stack_ranges.h"

#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/session.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/small_heap.h"

#include <pthread.h>
#include <unistd.h>

static _Atomic uintptr_t main_floor = UINTPTR_MAX;
static atomic_bool main_is_measured;
static _Thread_local uintptr_t own_floor; /* the lowest address noted, or 0 */
static _Thread_local Span own_covered;
static _Thread_local bool thread_ending, thread_ended;
static pthread_key_t thread_key;

static uintptr_t page_of(uintptr_t address) {
    return align_down(address, (size_t)getpagesize());
}

void stack_ranges_note(uintptr_t address) {
    if (span_holds(address_own_stack(), address) && (!own_floor || address < own_floor))
        own_floor = address;
    if (!span_holds(address_main_stack(), address))
        return;
    for (uintptr_t known = main_floor; page_of(address) < known;)
        if (atomic_compare_exchange_weak(&main_floor, &known, page_of(address)))
            break;
}

uintptr_t stack_ranges_floor_of(uintptr_t frame) {
    if (span_holds(own_covered, frame))
        return own_covered.start;
    uintptr_t floor = main_floor;
    bool is_main = frame >= floor && address_own_stack().end == address_main_stack().end;
    return is_main && frame < address_main_stack().end ? floor : 0;
}

static bool note_mapping(const Mapping *mapping, void *unused) {
    (void)unused;
    if (span_holds(address_main_stack(), mapping->start))
        stack_ranges_note(mapping->start);
    return true;
}

/* glibc then drops the stack's pages, or unmaps them. The program's destructors may launch, so this
 * waits for the round after theirs. */
static void end_thread(void *mark) {
    if (!thread_ending) {
        thread_ending = true;
        pthread_setspecific(thread_key, mark);
        return;
    }
    thread_ended = true;
    if (session_running())
        ranges_drop_stack(address_own_stack());
}

static void make_thread_key(void) {
    pthread_key_create(&thread_key, end_thread);
}

static bool is_covered_otherwise(uintptr_t stack) {
    return block_map_find(stack) || address_segment_at(stack) || small_heap_holds(stack) ||
           span_holds(address_main_stack(), stack);
}

void stack_ranges_cover(uintptr_t frame, size_t (*cover)(Span span)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Span main = address_main_stack();
    stack_ranges_note(frame);
    /* From another stack, only how far the main one has ever grown can be known. That takes in the
     * driver's frames, so it is asked only at first. */
    if (!span_holds(main, frame) && !main_is_measured)
        maps_each(note_mapping, NULL);
    main_is_measured = true;
    main.start = size_min(main_floor, main.end);
    cover(main);
    if (own_floor && !thread_ended && !is_covered_otherwise(own_floor)) {
        pthread_once(&once, make_thread_key);
        pthread_setspecific(thread_key, &thread_key);
        own_covered = (Span){page_of(own_floor), address_own_stack().end};
        cover(own_covered);
    }
}
