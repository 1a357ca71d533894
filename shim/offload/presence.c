#include "shim/offload/presence.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/units.h"
#include "shim/driver/events.h"
#include "shim/driver/fence.h"
#include "shim/heap/heap.h"
#include "shim/heap/pool.h"
#include "shim/heap/quarantine.h"

typedef struct {
    Span span;
    unsigned short alignment; /* as in a clause's kind */
    uintptr_t structure;
    size_t dynamic, structured; /* reference counts */
} Presence;

typedef struct {
    Span holder;
    uintptr_t target;
    size_t bias, count;
} Attachment;

typedef struct {
    SpanSet mappings, attachments;
} Device;

/* Recursive: separating calls the runtime, which calls its own hooked functions. */
static Lock lock = RECURSIVE_LOCK_OF(PRESENCE);
static Device devices[MOST_DEVICES];
static size_t devices_used;

static Device *lock_device(int device) {
    lock_take(&lock);
    size_t index = (size_t)device % MOST_DEVICES;
    devices_used = size_max(devices_used, index + 1);
    return &devices[index];
}

ON_EVENT(freed, (Span span)) {
    lock_take(&lock);
    for (size_t i = 0; i < devices_used; i++) {
        spans_remove_overlapping(&devices[i].mappings, span);
        spans_remove_overlapping(&devices[i].attachments, span);
    }
    lock_release(&lock);
}

void presence_forget_device(CUdevice device) {
    Device *state = lock_device(device);
    spans_remove_overlapping(&state->mappings, ALL_ADDRESSES);
    spans_remove_overlapping(&state->attachments, ALL_ADDRESSES);
    lock_release(&lock);
}

bool presence_may_share(void) {
    return option(OPTION_OPENACC) == OPENACC_SHARE ||
           (option(OPTION_OPENACC) == OPENACC_AUTO && source_holds(DEMAND_PAGED));
}

bool presence_is_shared(uintptr_t address, Allocation *allocation) {
    Allocation found;
    allocation = allocation ? allocation : &found;
    if (!allocation_find(address, allocation) ||
        allocation->marks & (MARK_COPIED | MARK_QUARANTINED))
        return false;
    MemoryKind kind = allocation->block->kind;
    return option(OPTION_OPENACC) == OPENACC_SHARE
               ? kind_is(kind, GPU_VISIBLE)
               : option(OPTION_OPENACC) == OPENACC_AUTO && kind_is(kind, DEMAND_PAGED);
}

static void watch(uintptr_t address) {
    Allocation allocation;
    if (allocation_find(address, &allocation))
        allocation_mark(&allocation, MARK_WATCHED);
}

void presence_enter(const Site *site, const Mapped *mapped) {
    if (!span_size(mapped->span))
        return;
    Device *device = lock_device(site->device);
    Presence *mapping = spans_find(&device->mappings, mapped->span);
    if (!mapping || !span_contains(mapping->span, mapped->span)) {
        spans_remove_overlapping(&device->mappings, mapped->span);
        mapping = spans_add(&device->mappings, mapped->span, sizeof *mapping);
        if (mapping) {
            mapping->alignment = mapped->kind & 0xff00;
            mapping->structure = mapped->structure;
            watch(mapped->span.start);
        }
    }
    if (mapping)
        ++*(mapped->structured ? &mapping->structured : &mapping->dynamic);
    lock_release(&lock);
}

bool presence_leave(const Site *site, const Mapped *mapped, bool finalize) {
    Device *device = lock_device(site->device);
    Presence *mapping = spans_find(&device->mappings, mapped->span);
    bool last = false;
    if (mapping) {
        size_t *count = mapped->structured ? &mapping->structured : &mapping->dynamic;
        *count = finalize ? 0 : *count - (*count > 0);
        last = !mapping->structured && !mapping->dynamic;
        if (last)
            spans_remove(&device->mappings, mapping);
    }
    lock_release(&lock);
    return last;
}

bool presence_holds(const Site *site, Span span) {
    const Presence *mapping = spans_find(&lock_device(site->device)->mappings, span);
    bool held = mapping && span_contains(mapping->span, span);
    lock_release(&lock);
    return held;
}

static Span pointer_at(uintptr_t holder) {
    return (Span){holder, holder + sizeof(void *)};
}

void presence_attach(const Site *site, uintptr_t holder, size_t bias) {
    Device *device = lock_device(site->device);
    Attachment *attachment = spans_find(&device->attachments, pointer_at(holder));
    if (!attachment)
        attachment = spans_add(&device->attachments, pointer_at(holder), sizeof *attachment);
    if (attachment) {
        attachment->target = *(const uintptr_t *)holder + bias;
        attachment->bias = bias;
        attachment->count++;
        watch(holder);
    }
    lock_release(&lock);
}

bool presence_detach(const Site *site, uintptr_t holder, bool finalize) {
    Device *device = lock_device(site->device);
    Attachment *attachment = spans_find(&device->attachments, pointer_at(holder));
    bool ours = attachment != NULL;
    if (ours && (finalize || !--attachment->count))
        spans_remove(&device->attachments, attachment);
    lock_release(&lock);
    return ours;
}

/* Members of one struct must be mapped together, so that they keep their distances. */
static void replay_struct(const Site *site, const Device *device, const Presence *first,
                          Span rest) {
    size_t count = 1;
    FOR_EACH_SPAN (const Presence, each, &device->mappings, rest)
        count += each->structure == first->structure;
    void *addresses[count];
    size_t sizes[count];
    unsigned short kinds[count];
    addresses[0] = (void *)first->structure;
    sizes[0] = count - 1;
    kinds[0] = MAP_STRUCT | (4 << 8);
    count = 1;
    FOR_EACH_SPAN (Presence, each, &device->mappings, rest)
        if (each->structure == (uintptr_t)addresses[0]) {
            addresses[count] = (void *)each->span.start;
            sizes[count] = span_size(each->span);
            kinds[count++] = MAP_TO | each->alignment;
            each->structure = 0;
            --*(each->dynamic ? &each->dynamic : &each->structured);
        }
    gomp_map(site, (Clauses){count, addresses, sizes, kinds}, false);
}

static void replay(const Site *site, Device *device, Span span) {
    if (!spans_find(&device->mappings, span))
        return;
    /* The device copy starts from what the queued regions leave. */
    if (quarantine_active)
        fence_wait();
    FOR_EACH_SPAN (Presence, each, &device->mappings, span) {
        if (each->structure)
            replay_struct(site, device, each, (Span){each->span.start, span.end});
        for (size_t i = 0; i < each->dynamic + each->structured; i++)
            gomp_map_one(site, each->span.start, span_size(each->span), MAP_TO | each->alignment,
                         false);
        spans_remove(&device->mappings, each);
    }
    FOR_EACH_SPAN (Attachment, each, &device->attachments, ALL_ADDRESSES) {
        Attachment found = *each;
        if (!span_holds(span, found.target) ||
            !gomp_has_copy(site, (Span){found.target, found.target + 1}))
            continue;
        presence_separate(site, found.holder.start);
        if (!gomp_has_copy(site, found.holder) || !presence_detach(site, found.holder.start, true))
            continue;
        for (size_t i = 0; i < found.count; i++)
            gomp_map_one(site, found.holder.start, found.bias, MAP_ATTACH, false);
    }
}

bool presence_separate(const Site *site, uintptr_t address) {
    Device *device = lock_device(site->device);
    Allocation allocation;
    bool shared = presence_is_shared(address, &allocation);
    if (shared) {
        allocation_mark(&allocation, MARK_COPIED | MARK_WATCHED);
        log_line(LOG_INFO,
                 "the %s at %p keep their device copies, since they refer to data that "
                 "is not shared",
                 units_format(allocation.size).text, (void *)allocation.start);
        replay(site, device, allocation_span(&allocation));
    }
    lock_release(&lock);
    return shared;
}

void presence_catch_up(const Site *site, uintptr_t address) {
    Allocation allocation;
    if (!allocation_find(address, &allocation) || !(allocation.marks & MARK_COPIED))
        return;
    replay(site, lock_device(site->device), allocation_span(&allocation));
    lock_release(&lock);
}

bool presence_is_shared_at(const Site *site, uintptr_t address) {
    heap_register_early_blocks();
    presence_catch_up(site, address);
    return presence_is_shared(address, NULL);
}
