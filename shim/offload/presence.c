#include "shim/offload/presence.h"

#include "cuda/devices.h"
#include "shim/base/lock.h"
#include "shim/blocks/allocation.h"
#include "shim/driver/events.h"

typedef struct {
    Span span;
    size_t references;
} Presence;

static Lock lock = LOCK_OF(PRESENCE);
static SpanSet devices[MOST_DEVICES];
static size_t devices_used;

static SpanSet *lock_device(int device) {
    lock_take(&lock);
    size_t index = (size_t)device % MOST_DEVICES;
    devices_used = size_max(devices_used, index + 1);
    return &devices[index];
}

ON_EVENT(freed, (Span span)) {
    lock_take(&lock);
    for (size_t i = 0; i < devices_used; i++)
        spans_remove_overlapping(&devices[i], span);
    lock_release(&lock);
}

void presence_forget_device(CUdevice device) {
    spans_remove_overlapping(lock_device(device), ALL_ADDRESSES);
    lock_release(&lock);
}

static Presence *find_holding(const SpanSet *mappings, Span span) {
    Presence *mapping = spans_find(mappings, span);
    return mapping && span_contains(mapping->span, span) ? mapping : NULL;
}

bool presence_enter(const Site *site, Span span) {
    Allocation allocation;
    if (!span_size(span) || !allocation_find(span.start, &allocation))
        return false;
    allocation_mark(&allocation, MARK_WATCHED);
    SpanSet *mappings = lock_device(site->device);
    Presence *mapping = find_holding(mappings, span);
    if (!mapping) {
        spans_remove_overlapping(mappings, span);
        mapping = spans_add(mappings, span, sizeof *mapping);
    }
    bool first = mapping && !mapping->references++;
    lock_release(&lock);
    return first;
}

bool presence_leave(const Site *site, Span span, bool finalize) {
    SpanSet *mappings = lock_device(site->device);
    Presence *mapping = span_size(span) ? spans_find(mappings, span) : NULL;
    bool last = mapping && (finalize || !--mapping->references);
    if (last)
        spans_remove(mappings, mapping);
    lock_release(&lock);
    return last;
}

bool presence_holds(const Site *site, Span span) {
    bool held = find_holding(lock_device(site->device), span);
    lock_release(&lock);
    return held;
}
