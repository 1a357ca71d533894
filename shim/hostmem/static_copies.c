#include "shim/hostmem/static_copies.h"

#include "shim/base/options.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/table.h"

#include <unistd.h>

/* Registering costs what about this many copies lose without it. */
#define COPIES_TO_REGISTER 3
#define COUNT_BITS 12

/* Arrays that share a count are only registered sooner. */
static _Atomic uint8_t counts[1 << COUNT_BITS];

void static_copies_note(Span span) {
    const Segment *segment = address_segment_at(span.start);
    if (option(OPTION_REACH) == REACH_OFF || !segment || !segment->writable ||
        !span_size(table_gap(span)))
        return;
    _Atomic uint8_t *count = &counts[hash_word(span.start, COUNT_BITS)];
    if (++*count != COPIES_TO_REGISTER)
        return;
    size_t page = (size_t)getpagesize();
    ranges_cover(
        span_common(segment->span, (Span){align_down(span.start, page), align_up(span.end, page)}));
    *count = 0;
}
