/* The one record of registered host memory outside the blocks: the shim's ranges, and the program's
 * registrations. It only keeps the books. Nothing is called under its lock, so it can be asked from
 * inside another allocator or a host callback. Whoever registers enters a claim here first. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef enum {
    RANGE_CLAIMED, /* the driver may know it already */
    RANGE_OPEN,
    RANGE_REFUSED, /* not registered, and not to be tried again */
    RANGE_STALE,   /* registered, but the program has replaced some of its pages */
} RangeState;

typedef struct {
    Span span;
    RangeState state;
} Range;

/* Counts the ranges that have been claimed. Read it around a driver call, whose answer about host
 * memory may not stand if it has changed. */
extern HIDDEN atomic_size_t table_claims;

/* And the registrations that the program has made. */
extern HIDDEN atomic_size_t table_additions;

/* The first part of `span` that is in no range or registration. Empty if there is none. */
Span table_gap(Span span);

/* Enters the first gap in `range->span` as claimed, and narrows that to it. */
bool table_claim(Range *range);
void table_settle(Span span, RangeState state);
void table_remove_range(Span span);

/* The lowest range in `span` that the driver may know. */
bool table_find_range(Span span, Range *found);
bool table_find_stale(Span span, Range *found);

static inline bool table_has_stale(Span span) {
    return table_find_stale(span, &(Range){0});
}

static inline bool table_touches(Span span) {
    return UNLIKELY(table_claims) && table_find_range(span, &(Range){0});
}

/* Each returns whether there was any. */
bool table_mark_stale(Span span);
bool table_forget_refusals(Span span);

/* Whether kernels need nothing more for `address`: it is registered, or never will be. */
typedef enum { ENTRY_NONE, ENTRY_SETTLED, ENTRY_PROGRAMS } Entry;
Entry table_entry_at(uintptr_t address);

/* The driver refuses memory that the shim has made known to it, so there a token is registered in
 * its place, and answers for it. */
typedef struct {
    Span span;
    CUcontext context;
    void *token;   /* null if the driver has the range itself */
    bool orphaned; /* its memory was freed; it can only be unregistered */
} Registration;

typedef enum { ADDED, OVERLAPS_REGISTRATION, OVERLAPS_RANGE, NO_ROOM } Addition;

/* One with no token is not added over a range. */
Addition table_add_registration(const Registration *registration);
void table_remove_registration(const Registration *registration);

/* The lowest one in `span` that is not orphaned. */
bool table_find_registration(Span span, Registration *found);

/* The one, orphaned or not, that holds `address`. */
bool table_registration_at(uintptr_t address, Registration *found);

/* Removes and gives one that belongs to `context`, at or above `found->span.start`. */
bool table_take_registration_of(CUcontext context, Registration *found);

/* Before anything else in a forked child, since each change of a mapping asks the table. */
void table_after_fork(void);

/* Programs round what they register out to pages, so its middle tells which allocation they mean.
 */
static inline uintptr_t registration_middle(Span span) {
    return span.start + span_size(span) / 2;
}
