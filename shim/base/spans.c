#include "shim/base/spans.h"

#include "shim/base/next.h"

#include <search.h>

static int compare(const void *left, const void *right) {
    const Span *a = left;
    const Span *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

void *spans_find(const SpanSet *set, Span span) {
    void **node = span.start < span.end ? tfind(&span, &set->root, compare) : NULL;
    return node ? *node : NULL;
}

void *spans_next(const SpanSet *set, Span *rest) {
    Span *first = NULL;
    Span below = *rest;
    for (Span *lower = NULL; (lower = spans_find(set, below)); below.end = lower->start)
        first = lower;
    rest->start = first ? first->end : rest->end;
    return first;
}

void *spans_add(SpanSet *set, Span span, size_t bytes) {
    Span *member = next.calloc(1, bytes);
    if (!member)
        return NULL;
    *member = span;
    if (tsearch(member, &set->root, compare))
        return member;
    next.free(member);
    return NULL;
}

void spans_remove(SpanSet *set, void *member) {
    tdelete(member, &set->root, compare);
    next.free(member);
}

void spans_remove_overlapping(SpanSet *set, Span span) {
    for (void *member = NULL; (member = spans_find(set, span));)
        spans_remove(set, member);
}
