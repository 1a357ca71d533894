#include "shim/hostmem/table.h"

#include "shim/base/lock.h"
#include "shim/base/span_list.h"
#include "shim/driver/events.h"

atomic_size_t table_claims, table_additions;

static Lock lock = LOCK_OF(HOST_TABLE);
static SpanList ranges = {sizeof(Range)};
static SpanList registrations = {sizeof(Registration)};
static _Thread_local volatile bool is_held;

static bool take_lock(void) {
    is_held = true;
    lock_spinning(&lock);
    return true;
}

static void release_lock(const bool *unused) {
    (void)unused;
    lock_release(&lock);
    is_held = false;
}

/* Until the end of the block. */
#define LOCKED __attribute__((cleanup(release_lock), unused)) bool locked = take_lock()

/* A signal handler that changes a mapping may have interrupted its own thread in here. */
static bool may_ask(void) {
    return table_claims && !is_held;
}

static Registration *first_live(Span span) {
    FOR_EACH_LISTED (Registration, each, &registrations, span)
        if (!each->orphaned)
            return each;
    return NULL;
}

static Range *first_known(Span span) {
    FOR_EACH_LISTED (Range, each, &ranges, span)
        if (each->state != RANGE_REFUSED)
            return each;
    return NULL;
}

/* A registration with a token stands on ranges, so it does not fill a gap. */
static Span first_taken(Span span) {
    const Range *range = span_list_first(&ranges, span);
    Span taken = range ? range->span : (Span){span.end, span.end};
    FOR_EACH_LISTED (const Registration, each, &registrations, ((Span){span.start, taken.start}))
        if (!each->token)
            return each->span;
    return taken;
}

static Span first_gap(Span span) {
    while (span.start < span.end) {
        Span taken = first_taken(span);
        if (taken.start > span.start)
            return (Span){span.start, taken.start};
        span.start = taken.end;
    }
    return (Span){0};
}

Span table_gap(Span span) {
    LOCKED;
    return first_gap(span);
}

bool table_claim(Range *range) {
    LOCKED;
    range->span = first_gap(range->span);
    range->state = RANGE_CLAIMED;
    bool added = span_size(range->span) && span_list_add(&ranges, range);
    table_claims += added;
    return added;
}

void table_settle(Span span, RangeState state) {
    LOCKED;
    Range *range = span_list_first(&ranges, span);
    if (range->state == RANGE_CLAIMED || state == RANGE_REFUSED)
        range->state = state;
}

void table_remove_range(Span span) {
    LOCKED;
    span_list_remove(&ranges, span_list_first(&ranges, span));
}

bool table_find_range(Span span, Range *found) {
    if (!may_ask())
        return false;
    LOCKED;
    const Range *range = first_known(span);
    if (range)
        *found = *range;
    return range != NULL;
}

bool table_find_stale(Span span, Range *found) {
    LOCKED;
    FOR_EACH_LISTED (const Range, each, &ranges, span)
        if (each->state == RANGE_STALE) {
            *found = *each;
            return true;
        }
    return false;
}

bool table_mark_stale(Span span) {
    if (!may_ask())
        return false;
    LOCKED;
    bool any = false;
    FOR_EACH_LISTED (Range, each, &ranges, span)
        if (each->state != RANGE_REFUSED) {
            each->state = RANGE_STALE;
            any = true;
        }
    return any;
}

bool table_forget_refusals(Span span) {
    if (!may_ask())
        return false;
    LOCKED;
    size_t count = ranges.count;
    FOR_EACH_LISTED (Range, each, &ranges, span)
        if (each->state == RANGE_REFUSED)
            span_list_remove(&ranges, each);
    return ranges.count < count;
}

Entry table_entry_at(uintptr_t address) {
    if (!table_claims && !table_additions)
        return ENTRY_NONE;
    LOCKED;
    Span byte = {address, address + 1};
    const Range *range = span_list_first(&ranges, byte);
    if (first_live(byte))
        return ENTRY_PROGRAMS;
    return range && (range->state == RANGE_OPEN || range->state == RANGE_REFUSED) ? ENTRY_SETTLED
                                                                                  : ENTRY_NONE;
}

/* The token of an orphan that this replaces stays registered, since undoing that would wait. */
Addition table_add_registration(const Registration *registration) {
    table_additions++;
    LOCKED;
    if (!registration->token && first_known(registration->span))
        return OVERLAPS_RANGE;
    if (first_live(registration->span))
        return OVERLAPS_REGISTRATION;
    FOR_EACH_LISTED (Registration, orphan, &registrations, registration->span)
        span_list_remove(&registrations, orphan);
    return span_list_add(&registrations, registration) ? ADDED : NO_ROOM;
}

void table_remove_registration(const Registration *registration) {
    LOCKED;
    Registration *entry = span_list_first(&registrations, registration->span);
    if (entry && entry->token == registration->token)
        span_list_remove(&registrations, entry);
}

static bool copy_out(const Registration *entry, Registration *found) {
    if (entry)
        *found = *entry;
    return entry != NULL;
}

bool table_find_registration(Span span, Registration *found) {
    if (!table_additions)
        return false;
    LOCKED;
    return copy_out(first_live(span), found);
}

bool table_registration_at(uintptr_t address, Registration *found) {
    LOCKED;
    return copy_out(span_list_first(&registrations, (Span){address, address + 1}), found);
}

bool table_take_registration_of(CUcontext context, Registration *found) {
    LOCKED;
    FOR_EACH_LISTED (Registration, each, &registrations, ((Span){found->span.start, UINTPTR_MAX}))
        if (each->context == context) {
            *found = *each;
            span_list_remove(&registrations, each);
            return true;
        }
    return false;
}

ON_EVENT(freed, (Span freed)) {
    LOCKED;
    FOR_EACH_LISTED (Registration, each, &registrations, freed)
        if (span_holds(freed, registration_middle(each->span)))
            each->orphaned = each->token != NULL;
}

void table_after_fork(void) {
    lock = (Lock)LOCK_OF(HOST_TABLE);
    table_claims = 0;
    table_additions = 0;
    registrations = (SpanList){sizeof(Registration)};
    ranges = (SpanList){sizeof(Range)};
}
