#include "shim/hostmem/ranges.h"

#include "shim/base/guard.h"
#include "shim/base/lock.h"
#include "shim/base/maps.h"
#include "shim/base/thread.h"
#include "shim/driver/session.h"
#include "shim/heap/source.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/table.h"
#include "shim/process/objects.h"

#include <sys/mman.h>

atomic_size_t ranges_losses;
atomic_bool ranges_ever_failed;

/* Held while a range changes in the driver, so that whoever needs that one can wait for it. */
static Lock lock = LOCK_OF(RANGES);
static pthread_rwlock_t uses = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_bool any_stale;

typedef struct {
    Span within, run;
    int access;
} RunSearch;

/* A shared mapping may be the driver's own. */
static bool extend_run(const Mapping *mapping, void *data) {
    RunSearch *search = data;
    Span span = {mapping->start, mapping->end};
    int access = mapping->shared ? PROT_NONE : mapping->protection & (PROT_READ | PROT_WRITE);
    if (!span_overlaps(span, search->within))
        return span.start < search->within.end;
    span = span_common(span, search->within);
    if (!span_size(search->run))
        *search = (RunSearch){search->within, span, access};
    else if (span.start == search->run.end && access == search->access)
        search->run.end = span.end;
    else
        return false;
    return true;
}

static bool open_range(const Range *range, int access, bool limited) {
    Fallback why = FALLBACK_NO_MEMORY;
    if (access & PROT_READ)
        why = source_register(range->span, !(access & PROT_WRITE), limited);
    if (why && access & PROT_WRITE) {
        ranges_ever_failed = true;
        source_explain(MEMORY_IN_PLACE, why);
    }
    table_settle(range->span, why ? RANGE_REFUSED : RANGE_OPEN);
    return !why;
}

static size_t cover(Span span, bool limited) {
    size_t added = 0;
    for (Span gap = table_gap(span); span_size(gap); gap = table_gap(span)) {
        RunSearch search = {gap};
        maps_each(extend_run, &search);
        Range range = {search.run};
        bool claimed = table_claim(&range);
        if (claimed && open_range(&range, search.access, limited))
            added += span_size(range.span);
        span.start = claimed ? range.span.end : span_size(search.run) ? search.run.end : gap.end;
    }
    return added;
}

static Guard begin_change(void) {
    Guard guard = guard_enter();
    lock_take(&lock);
    return guard;
}

static void end_change(Guard guard) {
    lock_release(&lock);
    guard_leave(guard);
}

size_t ranges_cover(Span span) {
    Guard guard = begin_change();
    size_t added = cover(span, true);
    end_change(guard);
    return added;
}

bool ranges_cover_for_program(Span span) {
    ranges_begin_use();
    Guard guard = begin_change();
    table_forget_refusals(span);
    cover(span, false);
    Range range;
    while (table_find_range(span, &range) && range.span.start <= span.start)
        span.start = range.span.end;
    end_change(guard);
    ranges_end_use();
    return span.start >= span.end;
}

/* What the driver will not take back is of no more use to anyone. */
static void drop(Span span) {
    source_unregister(span);
    table_remove_range(span);
}

void ranges_drop_stack(Span stack) {
    if (!table_claims)
        return;
    Guard guard = begin_change();
    table_forget_refusals(stack);
    for (Range range; table_find_range(stack, &range); stack.start = range.span.end)
        if (span_contains(stack, range.span))
            drop(range.span);
    end_change(guard);
}

static bool first_emulated(Span *within, Span *found) {
    for (Registration own; table_find_registration(*within, &own);) {
        within->start = own.span.end;
        *found = own.span;
        if (own.token)
            return true;
    }
    return false;
}

bool ranges_underlie(Span span) {
    return UNLIKELY(table_claims) && (table_touches(span) || first_emulated(&span, &(Span){0}));
}

/* The driver takes back only whole ranges, so the program's registrations in the rest of one are
 * given new ground at once. Kernels get theirs at the next launch. */
static void drop_one_stale(Span span) {
    Span own;
    Span rest = span;
    if (kernels_use_host || first_emulated(&rest, &own))
        kernel_use_wait_for_all();
    lock_take(&lock);
    Range range;
    if (table_find_range(span, &range) && range.state == RANGE_STALE) {
        drop(range.span);
        for (rest = span; first_emulated(&rest, &own);)
            cover(own, false);
    }
    lock_release(&lock);
}

void ranges_drop_stale(bool needed) {
    if (LIKELY(!any_stale) || guard_depth || !session_running())
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (needed ? pthread_rwlock_wrlock(&uses) : pthread_rwlock_timedwrlock(&uses, &deadline))
        return;
    Guard guard = guard_enter();
    for (Range range; table_find_stale(ALL_ADDRESSES, &range);)
        drop_one_stale(range.span);
    any_stale = false; /* Only now, so that other threads wait for this. */
    if (table_has_stale(ALL_ADDRESSES))
        any_stale = true;
    ranges_losses++;
    pthread_rwlock_unlock(&uses);
    guard_leave(guard);
}

/* The driver and the pager change only their own mappings. Neither may wait for the table, whose
 * holder may be waiting for the pager, and the pager for a lock of the driver's. */
void ranges_note_replaced(Span span, const void *caller) {
    if (LIKELY(!table_claims) || span.end <= span.start || thread_serves_faults ||
        objects_role(caller) == CODE_DRIVER)
        return;
    if (table_forget_refusals(span))
        ranges_losses++;
    if (!table_mark_stale(span))
        return;
    any_stale = true;
    ranges_losses++;
}

void ranges_begin_use(void) {
    pthread_rwlock_rdlock(&uses);
}

void ranges_end_use(void) {
    pthread_rwlock_unlock(&uses);
}
