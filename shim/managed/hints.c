#include "shim/managed/hints.h"

#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/driver/call.h"
#include "shim/driver/events.h"
#include "shim/driver/session.h"

/* A freed allocation that the program had given hints for. */
typedef struct Stale {
    Span span;
    struct Stale *next;
} Stale;

static Lock lock = LOCK_OF(HINTS);
static Stale *_Atomic stale;
static atomic_size_t stale_count; /* those that are being dealt with too */

static void advise(Span span, int advice, CUdevice device) {
    memory_advise((void *)span.start, span_size(span), advice, device);
}

static void advise_for_all(Span span, int advice) {
    for (CUdevice device = 0; device < session.gpus.count; device++)
        advise(span, advice, device);
}

static bool has_own_hints(uintptr_t granule) {
    return allocation_any_marked((Span){granule, granule + GRANULE}, MARK_STEERED);
}

void hints_steer(Span span, CUdevice device, bool home) {
    span.start += has_own_hints(span.start) ? GRANULE : 0;
    span.end -= has_own_hints(span.end - GRANULE) ? GRANULE : 0;
    if (span.start >= span.end)
        return;
    advise(span,
           home ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION : CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
           CU_DEVICE_CPU);
    advise(span, home ? CU_MEM_ADVISE_SET_ACCESSED_BY : CU_MEM_ADVISE_UNSET_ACCESSED_BY, device);
}

/* In the shim's context, where nothing waits for the program's work. Null if there is none. */
static CUstream own_stream(void) {
    static _Atomic(CUstream) stream;
    CUstream made = NULL;
    if (!stream && !cu.stream_create(&made, CU_STREAM_NON_BLOCKING))
        atomic_compare_exchange_strong(&stream, &(CUstream){NULL}, made);
    return stream;
}

void hints_keep_home(Span span) {
    DriverCall call;
    if (!driver_enter(&call, session_context())) {
        advise(span, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU);
        advise_for_all(span, CU_MEM_ADVISE_SET_ACCESSED_BY);
    }
    driver_leave(&call);
}

void hints_fetch(Span span) {
    DriverCall call;
    contents_note(span);
    if (!driver_enter(&call, session_context()) && own_stream() &&
        !memory_prefetch((void *)span.start, span_size(span), CU_DEVICE_CPU, own_stream()) &&
        !cu.stream_synchronize(own_stream()))
        residency_set(span, CU_DEVICE_CPU);
    driver_leave(&call);
}

bool hints_discard(Span span) {
    DriverCall call;
    contents_note(span);
    bool queued = !driver_enter(&call, session_context()) && own_stream() &&
                  !cu.discard(&span.start, &(size_t){span_size(span)}, 1, 0, own_stream());
    CUresult error = queued ? PERSIST(cu.stream_synchronize(own_stream())) : CUDA_SUCCESS;
    driver_leave(&call);
    /* It might still come, and take the new owner's writes. */
    if (error && !driver_error_lasts(error))
        log_fatal("cannot wait for managed memory to be discarded: %s", driver_error_name(error));
    if (queued)
        residency_set(span, CU_DEVICE_CPU);
    return queued;
}

/* Advice belongs to the address. The driver cannot be called here, and needs to be only once the
 * address is used again. */
ON_EVENT(freed, (Span span)) {
    Block *block = block_map_find(span.start);
    bool advised =
        block && kind_is(block->kind, DEMAND_PAGED) && allocation_any_marked(span, MARK_STEERED);
    Stale *entry = advised ? next.malloc(sizeof *entry) : NULL;
    if (!entry)
        return;
    stale_count++;
    *entry = (Stale){span, stale};
    while (!atomic_compare_exchange_weak(&stale, &entry->next, entry))
        continue;
}

static void forget(Span span) {
    Block *block = block_map_find(span.start);
    if (!block || !kind_is(block->kind, DEMAND_PAGED))
        return;
    span = span_common(span, block_span(block));
    advise(span, CU_MEM_ADVISE_UNSET_READ_MOSTLY, CU_DEVICE_CPU);
    advise(span, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, CU_DEVICE_CPU);
    advise(span, CU_MEM_ADVISE_UNSET_ACCESSED_BY, CU_DEVICE_CPU);
    advise_for_all(span, CU_MEM_ADVISE_UNSET_ACCESSED_BY);
    FOR_EACH_GRANULE (at, span)
        residency_granule(at)->steered = false;
}

void hints_forget_freed(void) {
    if (LIKELY(!stale_count))
        return;
    DriverCall call;
    bool entered = !driver_enter(&call, session_context());
    lock_take(&lock);
    for (Stale *each = atomic_exchange(&stale, NULL), *following = NULL; each; each = following) {
        if (entered)
            forget(each->span);
        following = each->next;
        next.free(each);
        stale_count--;
    }
    lock_release(&lock);
    driver_leave(&call);
}
