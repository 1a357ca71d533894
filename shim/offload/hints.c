#include "shim/offload/hints.h"

#include "shim/base/lock.h"
#include "shim/base/options.h"
#include "shim/driver/events.h"
#include "shim/heap/heap.h"

/* The sections that have had their first prefetch. A whole allocation has a mark instead. */
static Lock lock = LOCK_OF(HINTS);
static SpanSet sections;

ON_EVENT(freed, (Span span)) {
    lock_take(&lock);
    spans_remove_overlapping(&sections, span);
    lock_release(&lock);
}

static Prefetcher *aim(Hints *hints, CUdevice device) {
    if (!hints->prefetcher.stream)
        hints->prefetcher.stream = gomp_stream(hints->site);
    hints->prefetcher.device = device;
    hints->prefetcher.device_known = true;
    return &hints->prefetcher;
}

/* Notes the section as sent, joined with those that it overlaps. */
static bool is_new_section(Span span) {
    lock_take(&lock);
    const Span *known = spans_find(&sections, span);
    bool is_new = !known || !span_contains(*known, span);
    if (is_new) {
        Span hull = span;
        FOR_EACH_SPAN (Span, each, &sections, span) {
            hull = (Span){size_min(hull.start, each->start), size_max(hull.end, each->end)};
            spans_remove(&sections, each);
        }
        spans_add(&sections, hull, sizeof hull);
    }
    lock_release(&lock);
    return is_new;
}

static bool has_sections(const Allocation *allocation) {
    lock_take(&lock);
    bool any = spans_find(&sections, allocation_span(allocation)) != NULL;
    lock_release(&lock);
    return any;
}

void hints_enter(Hints *hints, const Allocation *allocation, Span span) {
    Span whole = allocation_span(allocation);
    if (!prefetch_is_due(allocation) || (!span_size(span) && has_sections(allocation)))
        return;
    if (!span_size(span) || span_contains(span, whole)) {
        prefetch_allocation(aim(hints, hints->site->device), allocation);
        return;
    }
    span = span_common(span, whole);
    allocation_mark(allocation, MARK_WATCHED);
    if (is_new_section(span) || option(OPTION_PREFETCH) == PREFETCH_ALWAYS)
        prefetch_span(aim(hints, hints->site->device), span);
}

void hints_update(Hints *hints, const Allocation *allocation, Span span, bool to_device) {
    Allocation afresh = *allocation;
    afresh.marks &= ~(unsigned)MARK_PREFETCHED;
    if (span_size(span) && prefetch_is_due(&afresh))
        prefetch_span(aim(hints, to_device ? hints->site->device : CU_DEVICE_CPU),
                      span_common(span, allocation_span(allocation)));
}
