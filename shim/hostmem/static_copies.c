#include "shim/hostmem/static_copies.h"

#include "shim/base/guard.h"
#include "shim/base/options.h"
#include "shim/hostmem/address_kind.h"
#include "shim/hostmem/host_ranges.h"
#include "shim/process/objects.h"

#include <unistd.h>

/* Registering costs what about this many copies lose without it. */
#define COPIES_TO_REGISTER 3
#define COUNT_BITS 12

/* Arrays that share a count are only registered sooner. */
static _Atomic uint8_t counts[1 << COUNT_BITS];

void static_copies_note(Span span) {
    Object object;
    if (option(OPTION_REACH) != REACH_ON || guard_depth ||
        !objects_find((const void *)span.start, &object) || !objects_is_permanent(&object) ||
        host_ranges_cover(span))
        return;
    _Atomic uint8_t *count = &counts[hash_word(span.start, COUNT_BITS)];
    /* It wraps, so that one which is refused is seldom tried. */
    if (++*count != COPIES_TO_REGISTER)
        return;
    size_t page = (size_t)getpagesize();
    bool read_only = false;
    Guard guard = guard_enter();
    host_ranges_lock();
    Span pages = address_extent(
        span.start, (Span){align_down(span.start, page), align_up(span.end, page)}, &read_only);
    size_t added = read_only ? 0 : host_ranges_open(pages, WINDOW_STATIC, false);
    host_ranges_unlock();
    guard_leave(guard);
    if (added)
        *count = 0;
}
