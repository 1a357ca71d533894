/* As a SpanSet, but an array in a mapping of its own, for a caller that must not allocate. */
#pragma once

#include "shim/base/spans.h"

typedef struct {
    size_t member_bytes;
    char *members;
    size_t count, room;
} SpanList;

/* The lowest member that overlaps `span`, or null. Members move when one is added or removed. */
void *span_list_first(const SpanList *list, Span span);

/* Copies `member`, which must overlap none. Fails if memory is short. */
bool span_list_add(SpanList *list, const void *member);
void span_list_remove(SpanList *list, void *member);

/* In address order. The body may remove the member, and may not use break. */
#define FOR_EACH_LISTED(Type, member, list, within)                                                \
    for (Span member##_rest = (within); member##_rest.start < member##_rest.end;)                  \
        for (Type *member = span_list_next(list, &member##_rest); (member); (member) = NULL)

void *span_list_next(const SpanList *list, Span *rest);
