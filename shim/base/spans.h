/* An ordered set of address ranges that do not overlap. The caller locks. */
#pragma once

#include "shim/base/common.h"

/* [start, end). The first member of whatever the set holds. */
typedef struct {
    uintptr_t start, end;
} Span;

typedef struct {
    void *root;
} SpanSet;

static inline Span span_of(const void *start, size_t bytes) {
    return (Span){(uintptr_t)start, (uintptr_t)start + bytes};
}

static inline size_t span_size(Span span) {
    return span.end - span.start;
}

static inline bool span_holds(Span span, uintptr_t address) {
    return address - span.start < span_size(span);
}

/* For spans that overlap. */
static inline Span span_common(Span a, Span b) {
    return (Span){size_max(a.start, b.start), size_min(a.end, b.end)};
}

static inline bool span_contains(Span outer, Span inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool span_overlaps(Span a, Span b) {
    return a.start < b.end && b.start < a.end;
}

/* Some member that overlaps `span`, or null. */
void *spans_find(const SpanSet *set, Span span);

/* Adds a zeroed member of `bytes` bytes. `span` must overlap none. Null if memory is short. */
void *spans_add(SpanSet *set, Span span, size_t bytes);

/* Also frees the member. */
void spans_remove(SpanSet *set, void *member);

void spans_remove_overlapping(SpanSet *set, Span span);

/* The lowest member that overlaps `*rest`, or null. Moves the start of `*rest` past it. */
void *spans_next(const SpanSet *set, Span *rest);

/* In address order. The body may remove members, and may not use break. */
#define FOR_EACH_SPAN(Type, member, set, within)                                                   \
    for (Span member##_rest = (within); member##_rest.start < member##_rest.end;)                  \
        for (Type *member = spans_next(set, &member##_rest); (member); (member) = NULL)

#define ALL_ADDRESSES ((Span){0, UINTPTR_MAX})
