#include "shim/heap/source.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/base/units.h"
#include "shim/blocks/blocks.h"
#include "shim/driver/call.h"
#include "shim/driver/session.h"
#include "shim/kinds/operations.h"
#include "shim/observe/trace.h"

/* After a sticky error every call fails, and malloc should not keep paying to find that out. */
#define PAUSE_AFTER_FAILURE SECOND

static _Atomic size_t held[MEMORY_KINDS], peak[MEMORY_KINDS];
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
        trace_level("held", kind_infos[kind].name, now);
}

bool source_holds(Trait trait) {
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        if (kind_is(kind, trait) && held[kind])
            return true;
    return false;
}

static size_t charged_size(const BlockMemory *memory) {
    return memory->size + operations_of(memory->kind)->spare_bytes;
}

static Fallback obtain(BlockMemory *memory, bool limited) {
    CUcontext context = session_context();
    if (!context)
        return session_running() ? FALLBACK_EXIT : FALLBACK_DRIVER_ERROR;
    if (!budget_charge(charged_size(memory), limited))
        return FALLBACK_PIN_LIMIT;

    DriverCall call;
    CUresult error = driver_enter(&call, context);
    if (!error) {
        uint64_t began = clock_now();
        error = operations_of(memory->kind)->obtain(memory);
        driver_count_call(kind_is(memory->kind, DRIVER_OWNED) ? "allocate" : "register", began,
                          charged_size(memory));
    }
    driver_leave(&call);
    if (!error)
        return FALLBACK_NONE;
    budget_refund(charged_size(memory));
    last_error = error;
    return error == CUDA_ERROR_DEINITIALIZED ? FALLBACK_EXIT : FALLBACK_DRIVER_ERROR;
}

static bool relinquish(const BlockMemory *memory) {
    DriverCall call;
    CUresult error = driver_enter(&call, session_context());
    if (!error) {
        uint64_t began = clock_now();
        error = operations_of(memory->kind)->release(memory);
        driver_count_call("release", began, charged_size(memory));
    }
    driver_leave(&call);
    if (!error)
        budget_refund(charged_size(memory));
    return !error;
}

Fallback source_register(Span span, bool read_only, bool limited) {
    return obtain(&(BlockMemory){(char *)span.start, span_size(span), MEMORY_IN_PLACE,
                                 .read_only = read_only},
                  limited);
}

bool source_unregister(Span span) {
    return relinquish(&(BlockMemory){(char *)span.start, span_size(span), MEMORY_IN_PLACE});
}

static Fallback make_memory(BlockMemory *made) {
    if (kind_is(made->kind, DRIVER_OWNED))
        return obtain(made, true);
    made->base = maps_create(made->size, GRANULE);
    if (!made->base)
        return FALLBACK_NO_MEMORY;
    if (!kind_is(made->kind, GPU_VISIBLE))
        return FALLBACK_NONE;
    /* Every page is about to be locked, so huge ones cost no memory, and halve the time. */
    next.madvise(made->base, made->size, MADV_HUGEPAGE);
    Fallback why = obtain(made, true);
    if (why)
        munmap(made->base, made->size);
    return why;
}

Block *source_take(BlockMemory wanted, Fallback *why) {
    MemoryKind kind = wanted.kind;
    size_t size = wanted.size;
    *why = FALLBACK_DRIVER_ERROR;
    if (clock_now() < retry_at[kind])
        return NULL;
    BlockMemory made = wanted;
    *why = make_memory(&made);
    if (*why == FALLBACK_DRIVER_ERROR && last_error != CUDA_ERROR_OUT_OF_MEMORY)
        retry_at[kind] = clock_now() + PAUSE_AFTER_FAILURE;
    if (*why)
        return NULL;
    /* A child gets a snapshot instead: pinned pages would be shared with it, and the kernel's own
     * copy of registered ones is several times slower. Managed memory is never inherited. */
    if (kind_is(kind, PAGE_LOCKED))
        next.madvise(made.base, size, MADV_DONTFORK);

    count_held(kind, size);
    blocks_lock();
    Block *block = blocks_add(&made);
    blocks_unlock();
    if (!block) {
        *why = FALLBACK_NO_MEMORY;
        source_release(&made);
    }
    return block;
}

BlockMemory source_withdraw(Block *block) {
    BlockMemory memory = {block->base, block->size, block->kind, block->handle};
    blocks_remove(block);
    return memory;
}

void source_release(const BlockMemory *memory) {
    MemoryKind kind = memory->kind;
    count_held(kind, -memory->size);
    counter_add(COUNTER_RELEASES, 1);
    if (kind_is(kind, GPU_VISIBLE) && session_state == SESSION_FORKED)
        return; /* It was not inherited. */
    /* What the driver will not take back stays mapped: its address must not be used again. */
    bool released = !kind_is(kind, GPU_VISIBLE) || relinquish(memory);
    if (released && !kind_is(kind, DRIVER_OWNED))
        munmap(memory->base, memory->size);
}

void source_recount(Block *block, MemoryKind kind, size_t size) {
    count_held(block->kind, -block->size);
    count_held(kind, size);
    block->kind = kind;
    if (block->size != size) /* A block in use changes only its kind, and its size has readers. */
        block->size = size;
}

void source_explain(MemoryKind kind, Fallback why) {
    if (why == FALLBACK_PIN_LIMIT)
        LOG_ONCE(LOG_WARN,
                 "unswappable memory would pass its limit of %s (UMSHIM_PIN_LIMIT); "
                 "what does not fit is ordinary memory, which kernels may fail to reach",
                 units_format(budget_pin_limit()).text);
    else if (why == FALLBACK_DRIVER_ERROR && session_running())
        LOG_ONCE(LOG_WARN, "cannot get %s memory: %s; the allocation falls back",
                 kind_infos[kind].name, driver_error_name(last_error));
}
