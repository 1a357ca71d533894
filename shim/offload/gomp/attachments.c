#include "shim/offload/gomp/attachments.h"

#include "cuda/devices.h"
#include "shim/base/lock.h"
#include "shim/offload/gomp/clause.h"

typedef struct {
    Span holder;
    uintptr_t value; /* in the device copy */
    size_t count;
} Attachment;

static Lock lock = LOCK_OF(ATTACHMENTS);
static SpanSet devices[MOST_DEVICES];
static atomic_size_t total;

static SpanSet *lock_device(const Site *site) {
    lock_take(&lock);
    return &devices[(size_t)site->device % MOST_DEVICES];
}

static Span pointer_at(uintptr_t holder) {
    return (Span){holder, holder + sizeof(void *)};
}

bool attachments_any(void) {
    return total > 0;
}

void attachments_add(const Site *site, uintptr_t holder) {
    uintptr_t value = clause_load_pointer(holder);
    SpanSet *set = lock_device(site);
    Attachment *attachment = spans_find(set, pointer_at(holder));
    if (!attachment && (attachment = spans_add(set, pointer_at(holder), sizeof *attachment)))
        total++;
    if (attachment) {
        attachment->value = value;
        attachment->count++;
    }
    lock_release(&lock);
}

/* The runtime is called without the lock. */
void attachments_refresh(const Site *site, Span span) {
    while (total && span.start < span.end) {
        Attachment *attachment = spans_next(lock_device(site), &span);
        Attachment before = attachment ? *attachment : (Attachment){0};
        if (attachment)
            attachment->value = clause_load_pointer(before.holder.start);
        bool changed = attachment && attachment->value != before.value;
        lock_release(&lock);
        if (!attachment)
            return;
        if (changed)
            gomp_refresh(site, before.holder);
    }
}

bool attachments_remove(const Site *site, uintptr_t holder, bool finalize) {
    attachments_refresh(site, pointer_at(holder));
    SpanSet *set = lock_device(site);
    Attachment *attachment = spans_find(set, pointer_at(holder));
    bool ours = attachment != NULL;
    if (ours && (finalize || !--attachment->count)) {
        spans_remove(set, attachment);
        total--;
    }
    lock_release(&lock);
    return ours;
}

bool attachments_within(const Site *site, Span span) {
    if (!total || !span_size(span))
        return false;
    bool found = spans_find(lock_device(site), span);
    lock_release(&lock);
    return found;
}

void attachments_forget(const Site *site, Span span) {
    if (!total)
        return;
    SpanSet *set = lock_device(site);
    FOR_EACH_SPAN (Attachment, each, set, span) {
        spans_remove(set, each);
        total--;
    }
    lock_release(&lock);
}
