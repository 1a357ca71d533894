#include "shim/hostmem/program_ranges.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/driver/events.h"
#include "shim/driver/token.h"
#include "shim/heap/heap.h"

static Lock lock = LOCK_OF(PROGRAM_RANGES);
static SpanSet registrations;
static atomic_bool ever_used;

/* Programs round the range out to pages, so its middle tells which allocation they mean. */
static uintptr_t middle(Span span) {
    return span.start + span_size(span) / 2;
}

ON_EVENT(freed, (Span freed)) {
    lock_take(&lock);
    FOR_EACH_SPAN (Registration, each, &registrations, freed)
        if (span_holds(freed, middle(each->span)))
            each->orphaned = each->token != NULL;
    lock_release(&lock);
}

static Registration *find_live(Span span) {
    FOR_EACH_SPAN (Registration, each, &registrations, span)
        if (!each->orphaned)
            return each;
    return NULL;
}

/* The token of an orphan that this replaces stays registered, since undoing that would wait. */
static CUresult add(Span span, void *token) {
    Registration entry = {span, .token = token};
    cu.context_current(&entry.context);
    CUresult error = CUDA_SUCCESS;
    ever_used = true;
    lock_take(&lock);
    if (token && find_live(span)) {
        error = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    } else {
        spans_remove_overlapping(&registrations, span);
        Registration *added = spans_add(&registrations, span, sizeof *added);
        if (added)
            *added = entry;
        else
            error = CUDA_ERROR_OUT_OF_MEMORY;
    }
    lock_release(&lock);
    return error;
}

CUresult program_ranges_emulate(Span span, unsigned flags) {
    Registration existing;
    if (span.end <= span.start)
        return CUDA_ERROR_INVALID_VALUE;
    /* Asked first, since taking the token back would wait for the GPU. */
    if (program_ranges_find(span, &existing))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    void *token = NULL;
    CUresult error = token_register(&token, flags);
    if (!error && (error = add(span, token)))
        token_unregister(token);
    Allocation allocation;
    if (!error && allocation_find(middle(span), &allocation))
        allocation_mark(&allocation, MARK_WATCHED | MARK_HOST_LOCKED);
    return error;
}

void program_ranges_note(Span span) {
    add(span, NULL);
}

bool program_ranges_at(uintptr_t address, Registration *found) {
    lock_take(&lock);
    const Registration *entry = spans_find(&registrations, (Span){address, address + 1});
    if (entry)
        *found = *entry;
    lock_release(&lock);
    return entry != NULL;
}

void program_ranges_remove(const Registration *registration) {
    lock_take(&lock);
    Registration *entry = spans_find(&registrations, registration->span);
    if (entry && entry->token == registration->token)
        spans_remove(&registrations, entry);
    lock_release(&lock);
}

bool program_ranges_find(Span span, Registration *found) {
    if (!ever_used)
        return false;
    lock_take(&lock);
    Registration *live = find_live(span);
    if (live)
        *found = *live;
    lock_release(&lock);
    return live != NULL;
}

ON_EVENT(context_gone, (CUcontext context)) {
    lock_take(&lock);
    FOR_EACH_SPAN (Registration, each, &registrations, ALL_ADDRESSES)
        if (each->context == context) {
            if (each->token)
                token_discard(each->token);
            spans_remove(&registrations, each);
        }
    lock_release(&lock);
}
