#include "shim/gpu/registrations.h"

#include "cuda/driver.h"
#include "shim/heap/heap.h"
#include "shim/heap/work.h"

#include <pthread.h>

#define KNOWN_FLAGS                                                                                \
    (CU_MEMHOST_PORTABLE | CU_MEMHOST_DEVICEMAP | CU_MEMHOST_IOMEMORY | CU_MEMHOST_READ_ONLY)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SpanSet registrations;
static atomic_bool ever_used;

/* Programs round the range out to pages, so its middle tells which allocation they mean. */
static uintptr_t middle(Span span) {
    return span.start + span_size(span) / 2;
}

static void orphan(Span freed) {
    pthread_mutex_lock(&lock);
    FOR_EACH_SPAN (Registration, each, &registrations, freed)
        if (span_holds(freed, middle(each->span)))
            each->orphaned = each->emulated;
    pthread_mutex_unlock(&lock);
}

void registrations_init(void) {
    heap_watch(orphan);
}

static Registration *find_live(Span span) {
    FOR_EACH_SPAN (Registration, each, &registrations, span)
        if (!each->orphaned)
            return each;
    return NULL;
}

static CUresult add(Span span, unsigned flags, bool emulated) {
    Registration entry = {
        .span = span, .flags = flags | CU_MEMHOST_DEVICEMAP, .emulated = emulated};
    CUresult error = cu.context_device(&entry.device);
    if (error || (error = cu.context_current(&entry.context)))
        return error;

    ever_used = true;
    pthread_mutex_lock(&lock);
    if (emulated && find_live(span)) {
        error = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    } else {
        spans_remove_overlapping(&registrations, span);
        Registration *added = spans_add(&registrations, span, sizeof *added);
        if (added)
            *added = entry;
        else
            error = CUDA_ERROR_OUT_OF_MEMORY;
    }
    pthread_mutex_unlock(&lock);
    return error;
}

CUresult registrations_emulate(Span span, unsigned flags) {
    if (span.end <= span.start || flags & ~(unsigned)KNOWN_FLAGS)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult error = add(span, flags, true);
    Allocation allocation;
    if (!error && allocation_find(middle(span), &allocation))
        allocation_mark(&allocation, MARK_WATCHED);
    return error;
}

void registrations_note(Span span, unsigned flags) {
    add(span, flags, false);
}

bool registrations_remove(uintptr_t start, CUresult *result) {
    pthread_mutex_lock(&lock);
    Registration *found = spans_find(&registrations, (Span){start, start + 1});
    Registration entry = found ? *found : (Registration){0};
    if (found && entry.span.start == start)
        spans_remove(&registrations, found);
    pthread_mutex_unlock(&lock);

    if (!entry.emulated)
        return false;
    *result = CUDA_ERROR_INVALID_VALUE;
    if (entry.span.start == start) {
        /* The driver's call waits for the context, and programs count on that before they free. */
        work_wait_for_context(entry.context);
        *result = CUDA_SUCCESS;
    }
    return true;
}

bool registrations_find(Span span, Registration *found) {
    if (!ever_used)
        return false;
    pthread_mutex_lock(&lock);
    Registration *live = find_live(span);
    if (live)
        *found = *live;
    pthread_mutex_unlock(&lock);
    return live != NULL;
}

void registrations_forget_context(CUcontext context) {
    pthread_mutex_lock(&lock);
    FOR_EACH_SPAN (Registration, each, &registrations, ALL_ADDRESSES)
        if (each->context == context)
            spans_remove(&registrations, each);
    pthread_mutex_unlock(&lock);
}
