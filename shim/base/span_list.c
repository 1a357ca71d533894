#include "shim/base/span_list.h"

#include "shim/base/next.h"

#define FIRST_ROOM 1024

static Span *member_at(const SpanList *list, size_t index) {
    return (void *)(list->members + index * list->member_bytes);
}

static size_t first_ending_after(const SpanList *list, uintptr_t address) {
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (member_at(list, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void *span_list_first(const SpanList *list, Span span) {
    size_t index = first_ending_after(list, span.start);
    Span *member = index < list->count && span.start < span.end ? member_at(list, index) : NULL;
    return member && member->start < span.end ? member : NULL;
}

void *span_list_next(const SpanList *list, Span *rest) {
    Span *member = span_list_first(list, *rest);
    rest->start = member ? member->end : rest->end;
    return member;
}

static bool grow(SpanList *list) {
    size_t room = size_max(FIRST_ROOM, 2 * list->room);
    size_t bytes = room * list->member_bytes;
    void *members =
        list->room
            ? next.mremap(list->members, list->room * list->member_bytes, bytes, MREMAP_MAYMOVE)
            : next.mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (members == MAP_FAILED)
        return false;
    list->members = members;
    list->room = room;
    return true;
}

bool span_list_add(SpanList *list, const void *member) {
    if (list->count == list->room && !grow(list))
        return false;
    size_t index = first_ending_after(list, ((const Span *)member)->start);
    memmove(member_at(list, index + 1), member_at(list, index),
            (list->count++ - index) * list->member_bytes);
    memcpy(member_at(list, index), member, list->member_bytes);
    return true;
}

void span_list_remove(SpanList *list, void *member) {
    char *following = (char *)member + list->member_bytes;
    memmove(member, following, (size_t)((char *)member_at(list, list->count--) - following));
}
