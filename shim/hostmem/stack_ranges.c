#include "shim/hostmem/stack_ranges.h"

#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/session.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/small_heap.h"

#include <pthread.h>
#include <unistd.h>

_Thread_local Span stack_ranges_own;

static _Atomic uintptr_t main_floor = UINTPTR_MAX;
static atomic_bool main_is_measured;
static _Thread_local bool thread_ended;
static pthread_key_t thread_key;

static uintptr_t page_of(uintptr_t address) {
    return align_down(address, (size_t)getpagesize());
}

void stack_ranges_note(uintptr_t address) {
    if (!span_holds(address_main_stack(), address))
        return;
    for (uintptr_t known = main_floor; page_of(address) < known;)
        if (atomic_compare_exchange_weak(&main_floor, &known, page_of(address)))
            break;
}

static bool note_mapping(const Mapping *mapping, void *unused) {
    (void)unused;
    stack_ranges_note(mapping->start);
    return true;
}

/* glibc then drops the stack's pages, or unmaps them. */
static void end_thread(void *unused) {
    (void)unused;
    thread_ended = true;
    if (session_running())
        ranges_drop_stack(address_own_stack());
}

static void make_thread_key(void) {
    pthread_key_create(&thread_key, end_thread);
}

static bool is_supplied_by_program(uintptr_t frame) {
    return block_map_find(frame) || address_segment_at(frame) || small_heap_holds(frame);
}

void stack_ranges_cover(uintptr_t frame, size_t (*cover)(Span span)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Span own = address_own_stack();
    Span main = address_main_stack();
    bool is_main = own.end == main.end;
    stack_ranges_note(frame);
    /* From another stack, only how far the main one has ever grown can be known. That takes in the
     * driver's frames, so it is not asked once the main thread has launched. */
    if (!span_holds(main, frame) && !main_is_measured)
        maps_each(note_mapping, NULL);
    main_is_measured = true;
    main.start = size_min(main_floor, main.end);
    cover(main);
    if (is_main) {
        stack_ranges_own = main;
    } else if (span_holds(own, frame) && !thread_ended && !is_supplied_by_program(frame)) {
        pthread_once(&once, make_thread_key);
        pthread_setspecific(thread_key, &thread_key);
        stack_ranges_own =
            (Span){size_min(page_of(frame), stack_ranges_own.end ? stack_ranges_own.start : frame),
                   own.end};
        cover(stack_ranges_own);
    }
}
