#include "shim/heap/source.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/base/units.h"
#include "shim/heap/registry.h"
#include "shim/heap/startup.h"
#include "shim/heap/visit.h"
#include "shim/observe/trace.h"

/* After a sticky error every call fails, and malloc should not keep paying to find that out. */
#define PAUSE_AFTER_FAILURE SECOND

static _Atomic size_t held[MEMORY_KINDS], peak[MEMORY_KINDS];
static _Atomic size_t managed_bytes, locked_bytes; /* what the limits count, calls in flight too */
static _Atomic uint64_t retry_at[MEMORY_KINDS];
static _Atomic CUresult last_error;

size_t source_held(MemoryKind kind) {
    return held[kind];
}

size_t source_peak(MemoryKind kind) {
    return peak[kind];
}

static void count_held(MemoryKind kind, size_t change) {
    size_t now = atomic_fetch_add(&held[kind], change) + change;
    peak_raise(&peak[kind], now);
    if (trace_enabled())
        trace_level("held", memory_kind_name(kind), now);
}

static size_t limit_of(MemoryKind kind) {
    if (kind != MEMORY_MANAGED)
        return plan_pin_limit();
    return option(OPTION_LIMIT) == VALUE_AUTO ? startup.gpu_memory : option(OPTION_LIMIT);
}

static _Atomic size_t *account_of(MemoryKind kind) {
    return kind == MEMORY_MANAGED ? &managed_bytes : &locked_bytes;
}

size_t source_room(MemoryKind kind) {
    size_t limit = limit_of(kind);
    return limit - size_min(limit, *account_of(kind));
}

static Fallback charge(MemoryKind kind, size_t bytes) {
    size_t limit = limit_of(kind);
    size_t used = *account_of(kind);
    do {
        if (used + bytes > limit)
            return kind == MEMORY_MANAGED ? FALLBACK_LIMIT : FALLBACK_PIN_LIMIT;
    } while (!atomic_compare_exchange_weak(account_of(kind), &used, used + bytes));
    return FALLBACK_NONE;
}

/* The driver promises no alignment, so a driver-owned block has a granule to spare. */
static size_t driver_size(MemoryKind kind, size_t size) {
    return memory_driver_owned(kind) ? size + GRANULE : size;
}

/* Allocates into `*pointer`, or registers what it points to. */
static Fallback obtain(MemoryKind kind, void **pointer, size_t bytes, bool read_only) {
    CUcontext context = startup_context();
    if (!context)
        return startup_running() ? FALLBACK_EXIT : FALLBACK_DRIVER_ERROR;
    Fallback why = charge(kind, bytes);
    if (why)
        return why;

    Visit visit;
    CUresult error = visit_begin(&visit, context);
    if (!error) {
        uint64_t began = clock_now();
        error = memory_driver_owned(kind) ? memory_allocate(kind, bytes, pointer)
                                          : memory_register(*pointer, bytes, read_only);
        visit_count(memory_driver_owned(kind) ? "allocate" : "register", began, bytes);
    }
    visit_end(&visit);
    if (!error)
        return FALLBACK_NONE;
    *account_of(kind) -= bytes;
    last_error = error;
    return error == CUDA_ERROR_DEINITIALIZED ? FALLBACK_EXIT : FALLBACK_DRIVER_ERROR;
}

static bool relinquish(MemoryKind kind, void *pointer, size_t bytes) {
    Visit visit;
    CUresult error = visit_begin(&visit, startup_context());
    if (!error) {
        uint64_t began = clock_now();
        error = memory_release(kind, pointer);
        visit_count("release", began, bytes);
    }
    visit_end(&visit);
    if (!error)
        *account_of(kind) -= bytes;
    return !error;
}

Fallback source_register(Span span, bool read_only) {
    return obtain(MEMORY_REGISTERED, &(void *){(void *)span.start}, span_size(span), read_only);
}

bool source_unregister(Span span) {
    return relinquish(MEMORY_REGISTERED, (void *)span.start, span_size(span));
}

static Fallback make_memory(Remains *made) {
    if (memory_driver_owned(made->kind)) {
        Fallback why =
            obtain(made->kind, &made->driver_pointer, driver_size(made->kind, made->size), false);
        made->base = (char *)align_up((uintptr_t)made->driver_pointer, GRANULE);
        return why;
    }
    made->driver_pointer = made->base = maps_create(made->size, GRANULE);
    if (!made->base)
        return FALLBACK_NO_MEMORY;
    if (made->kind == MEMORY_UNREGISTERED)
        return FALLBACK_NONE;
    /* Every page is about to be locked, so huge ones cost no memory, and halve the time. */
    next.madvise(made->base, made->size, MADV_HUGEPAGE);
    Fallback why = source_register(span_of(made->base, made->size), false);
    if (why)
        munmap(made->base, made->size);
    return why;
}

Block *source_take(MemoryKind kind, size_t size, Fallback *why) {
    *why = FALLBACK_DRIVER_ERROR;
    if (clock_now() < retry_at[kind])
        return NULL;
    Remains made = {.size = size, .kind = kind};
    *why = make_memory(&made);
    if (*why == FALLBACK_DRIVER_ERROR && last_error != CUDA_ERROR_OUT_OF_MEMORY)
        retry_at[kind] = clock_now() + PAUSE_AFTER_FAILURE;
    if (*why)
        return NULL;
    /* A child gets a snapshot instead: pinned pages would be shared with it, and the kernel's own
     * copy of registered ones is several times slower. Managed memory is never inherited. */
    if (kind == MEMORY_REGISTERED || kind == MEMORY_PINNED)
        next.madvise(made.base, size, MADV_DONTFORK);

    count_held(kind, size);
    registry_lock();
    Block *block = registry_add(made.base, size, kind, made.driver_pointer);
    registry_unlock();
    if (!block) {
        *why = FALLBACK_NO_MEMORY;
        source_release(&made);
    }
    return block;
}

Remains source_withdraw(Block *block) {
    Remains remains = {block->base, block->size, block->kind, block->driver_pointer};
    registry_remove(block);
    return remains;
}

void source_release(const Remains *remains) {
    MemoryKind kind = remains->kind;
    count_held(kind, -remains->size);
    counter_add(COUNTER_RELEASES, 1);
    if (kind != MEMORY_UNREGISTERED && startup_state == STARTUP_FORKED)
        return; /* It was not inherited. */
    /* What the driver will not take back stays mapped: its address must not be used again. */
    bool released = kind == MEMORY_UNREGISTERED ||
                    relinquish(kind, remains->driver_pointer, driver_size(kind, remains->size));
    if (released && !memory_driver_owned(kind))
        munmap(remains->base, remains->size);
}

void source_recount(Block *block, MemoryKind kind, size_t size) {
    count_held(block->kind, -block->size);
    count_held(kind, size);
    block->kind = kind;
    if (block->size != size) /* A block in use changes only its kind, and its size has readers. */
        block->size = size;
    block->driver_pointer = block->base;
}

void source_explain(MemoryKind kind, Fallback why) {
    if (why == FALLBACK_LIMIT)
        LOG_ONCE(LOG_INFO,
                 "managed memory is at its limit of %s (UMSHIM_LIMIT); further large "
                 "allocations are host memory, which kernels read slowly",
                 units_format(limit_of(kind)).text);
    else if (why == FALLBACK_PIN_LIMIT)
        LOG_ONCE(LOG_WARN,
                 "page-locked memory would pass its limit of %s (UMSHIM_PIN_LIMIT); "
                 "what does not fit is ordinary memory, which kernels may fail to reach",
                 units_format(limit_of(kind)).text);
    else if (why == FALLBACK_DRIVER_ERROR && startup_running())
        LOG_ONCE(LOG_WARN, "cannot get %s memory: %s; the allocation falls back",
                 memory_kind_name(kind), driver_error_name(last_error));
}
