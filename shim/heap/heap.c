#include "shim/heap/heap.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/units.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/blocks.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/driver/events.h"
#include "shim/heap/call_sites.h"
#include "shim/heap/direct.h"
#include "shim/heap/pool.h"
#include "shim/heap/quarantine.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"
#include "shim/observe/profile.h"
#include "shim/process/dma.h"
#include "shim/process/libraries.h"
#include "shim/process/objects.h"

/* A signal handler that calls exit may have interrupted this thread under one of the heap's locks.
 * The exit handlers then get the normal heap, and what they free is left. */
static _Thread_local volatile bool in_heap;

/* libstdc++'s emergency pool would make every C++ program set up an arena. */
static bool is_emergency_pool(const void *caller) {
    Object object;
    return objects_find(caller, &object) && library_is(object.path, LIBRARY_CXX_RUNTIME);
}

static Fallback screen(const Request *request, const void *caller, CodeRole role) {
    switch (role) {
    case CODE_DRIVER:
        return FALLBACK_DRIVER;
    case CODE_GLIBC:
        return FALLBACK_RUNTIME;
    case CODE_EXCLUDED:
        return FALLBACK_EXCLUDED;
    default:
        break;
    }
    if (UNLIKELY(RELAXED_LOAD(&session_state) == SESSION_LOADING) && is_emergency_pool(caller))
        return FALLBACK_RUNTIME;
    if (request->size > option(OPTION_MAX_SIZE))
        return FALLBACK_MAX_SIZE;
    return (request->size | request->alignment) > LARGEST_ALLOCATION ? FALLBACK_NO_MEMORY
                                                                     : FALLBACK_NONE;
}

void heap_reserve(void) {
    static atomic_bool taken;
    size_t bytes = option(OPTION_RESERVE);
    if (!bytes || !session_running() || atomic_exchange(&taken, true))
        return;
    Fallback why = arena_reserve(chosen.kind, bytes);
    if (why && session_running())
        log_line(LOG_WARN, "cannot reserve %s of %s memory (UMSHIM_RESERVE): %s",
                 units_format(bytes).text, kind_infos[chosen.kind].name,
                 why == FALLBACK_PIN_LIMIT ? "that passes UMSHIM_PIN_LIMIT"
                                           : "there is not that much");
}

static Granted take(MemoryKind kind, const Request *request, Fallback *why) {
    if (kind == MEMORY_IN_PLACE)
        heap_register_early_blocks(); /* Its arenas may hold chunks from before CUDA started. */
    bool carved =
        request->size <= arena_largest(kind) && request->alignment <= ARENA_LARGEST_ALIGNMENT;
    Granted grant = (carved ? arena_allocate : direct_allocate)(kind, request, why);
    if (UNLIKELY(!grant.start)) {
        counters_fall_back(*why, request->size);
        source_explain(kind, *why);
    }
    return grant;
}

/* A block of one allocation may be told that its last contents are dead. */
static void renew(Granted *grant, size_t size) {
    Block *block = block_map_find((uintptr_t)grant->start);
    Span own =
        block->chunk_index || !size ? (Span){0} : residency_granules(span_of(grant->start, size));
    if (kind_is(block->kind, DEMAND_PAGED) && operations_of(block->kind)->renew(own)) {
        block_write(block, 0, own.end - (uintptr_t)block->base);
        grant->dirty = size;
    }
}

static bool may_meet_dma(CodeRole role, const void *caller) {
    if (UNLIKELY(role == CODE_NETWORK))
        dma_note_code(caller);
    return kind_is(chosen.kind, MOVES) &&
           (role == CODE_NETWORK ||
            (UNLIKELY(chosen.has_rdma) && chosen.automatic && choice_meets_rdma()));
}

/* A sanitizer must see the blocks that it is to check, so it keeps them unless a GPU may want them.
 */
static bool is_sanitizers_alone(void) {
    return UNLIKELY(objects_have_sanitizer) && !session.start_rule.uses_gpu;
}

static Granted take_best(const Request *request, const void *caller, CodeRole role) {
    if (UNLIKELY(RELAXED_LOAD(&session_state) == SESSION_UNDECIDED)) {
        session_decide(choice_make);
        heap_reserve();
    }
    Fallback why = FALLBACK_NONE;
    if (!session_running() && is_sanitizers_alone())
        return (Granted){0};
    if (!session_running())
        return take(MEMORY_EARLY, request, &why);
    if (may_meet_dma(role, caller))
        return take(chosen.host_kind, request, &why);
    Granted grant = arena_allocate_reserved(request);
    bool kept_home = !grant.start && call_sites_keep_home(caller, request->size);
    MemoryKind kind = kept_home ? chosen.host_kind : chosen.kind;
    if (!grant.start)
        grant = take(kind, request, &why);
    /* The kinds share their limit. */
    if (!grant.start && chosen.kind != chosen.host_kind && why != FALLBACK_PIN_LIMIT &&
        session_running())
        grant = take(kept_home ? chosen.kind : chosen.host_kind, request, &why);
    if (grant.start && kind_is(chosen.kind, DEMAND_PAGED)) {
        call_sites_note_allocation(caller, grant.start, request->size, kept_home);
        renew(&grant, request->size);
    }
    return grant;
}

static void zero_out(Block *block, char *start, size_t size) {
    /* Dropping ordinary pages leaves a barely touched array barely resident, as glibc does. */
    if (size > ARENA_LARGEST && early_blocks_try_hold_off()) {
        char *first = (char *)align_up((uintptr_t)start, GRANULE);
        size_t whole = align_down((size_t)(start + size - first), GRANULE);
        bool dropped = block_is_plain(block) && !next.madvise(first, whole, MADV_DONTNEED);
        early_blocks_allow();
        if (dropped) {
            memset(first + whole, 0, (size_t)(start + size - first) - whole);
            size = (size_t)(first - start);
        }
    }
    contents_clear(block, span_of(start, size));
}

void *heap_allocate(const Request *request, const void *caller) {
    CodeRole role = guard_depth || in_heap ? CODE_DRIVER : objects_role(caller);
    Fallback why = screen(request, caller, role);
    if (why) {
        counters_fall_back(why, request->size);
        return NULL;
    }
    int saved_errno = errno;
    uint64_t began = UNLIKELY(profile_enabled) ? clock_now() : 0;
    in_heap = true;
    Granted grant = take_best(request, caller, role);
    if (request->zeroed && grant.start && grant.dirty)
        zero_out(block_map_find((uintptr_t)grant.start), grant.start, grant.dirty);
    if (UNLIKELY(profile_enabled) && grant.start)
        profile_allocation(block_map_find((uintptr_t)grant.start)->kind, request->size, caller,
                           began);
    in_heap = false;
    errno = saved_errno;
    return grant.start;
}

Allocation heap_allocation(Block *block, void *start, const char *call) {
    Allocation allocation;
    if (LIKELY(allocation_at(block, start, &allocation) && !(allocation.marks & MARK_QUARANTINED)))
        return allocation;
    if (allocation_find((uintptr_t)start, &allocation) && !(allocation.marks & MARK_QUARANTINED))
        log_fatal("%s(%p): invalid pointer, %td bytes into the allocation at %p", call, start,
                  (char *)start - allocation.start, (void *)allocation.start);
    log_fatal("%s(%p): double free or invalid pointer: nothing is allocated there", call, start);
}

static void release(const Allocation *allocation) {
    if (allocation->block->chunk_index)
        arena_free(allocation);
    else
        direct_free(allocation);
}

static void release_held(void *start) {
    Allocation allocation;
    allocation_at(block_map_find((uintptr_t)start), start, &allocation);
    release(&allocation);
}

int heap_protect(Block *block, Span span, int protection) {
    bool locks = kind_is(block->kind, GPU_VISIBLE);
    if (locks)
        blocks_lock();
    block->protected = true;
    int result = next.mprotect((void *)span.start, span_size(span), protection);
    if (locks)
        blocks_unlock();
    return result;
}

/* What the program has done to these pages would pass to their next owner. Ordinary ones are simply
 * replaced. Those at the ends may be shared, and lose only what no neighbour can count on. */
static void forget_advice(const Block *block, Span span) {
    size_t page = (size_t)getpagesize();
    span = block->chunk_index ? span : block_span(block);
    void *first = (void *)align_down(span.start, page);
    if (!kind_is(block->kind, GPU_VISIBLE) || block->inherited)
        next.madvise(first, span.end - (uintptr_t)first, MADV_DOFORK);
    next.madvise(first, span.end - (uintptr_t)first, MADV_KEEPONFORK);

    Span own = {align_up(span.start, page), align_down(span.end, page)};
    if (own.start >= own.end)
        return;
    bool held = early_blocks_try_hold_off();
    if (held && block_is_plain(block)) {
        next.mmap((void *)own.start, span_size(own), PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    } else {
        next.madvise((void *)own.start, span_size(own), MADV_DODUMP);
        munlock((void *)own.start, span_size(own));
    }
    if (held)
        early_blocks_allow();
}

static void undo_marks(const Allocation *allocation) {
    Span span = allocation_span(allocation);
    if (allocation->marks & MARKS_WATCHED && session_running())
        EMIT(freed, span);
    if (allocation->marks & MARK_ADVISED)
        forget_advice(allocation->block, span);
    /* glibc would unmap a guard page along with its large allocation. */
    if (allocation->marks & MARK_PROTECTED)
        heap_protect(allocation->block,
                     (Span){align_down(span.start, (size_t)getpagesize()), span.end},
                     PROT_READ | PROT_WRITE);
}

void heap_free(const Allocation *allocation) {
    if (UNLIKELY(in_heap))
        return;
    in_heap = true;
    int saved_errno = errno;
    uint64_t began = UNLIKELY(profile_enabled) ? clock_now() : 0;
    if (UNLIKELY(allocation->marks & (MARKS_WATCHED | MARK_PROTECTED | MARK_ADVISED)))
        undo_marks(allocation);
    if (UNLIKELY(quarantine_active)) {
        allocation_mark(allocation, MARK_QUARANTINED);
        quarantine_hold(allocation->start, allocation->size, release_held);
    } else {
        release(allocation);
    }
    if (UNLIKELY(RELAXED_LOAD(&pool_overdue)))
        pool_settle();
    if (UNLIKELY(profile_enabled))
        profile_free(allocation->size, began);
    in_heap = false;
    errno = saved_errno;
}

void *heap_resize(const Allocation *allocation, size_t size) {
    if (allocation->marks & (MARK_WATCHED | MARK_STEERED | MARK_PROTECTED | MARK_ADVISED) ||
        quarantine_active || in_heap ||
        size > size_min(option(OPTION_MAX_SIZE), LARGEST_ALLOCATION))
        return NULL;
    int saved_errno = errno;
    void *start = NULL;
    in_heap = true;
    undo_marks(allocation);
    if (!allocation->block->chunk_index)
        start = direct_resize(allocation, size);
    else if (arena_resize(allocation, size))
        start = allocation->start;
    if (start && !guard_depth)
        renew(&(Granted){start}, 0);
    if (UNLIKELY(profile_enabled) && start)
        profile_resize(allocation->size, size);
    in_heap = false;
    errno = saved_errno;
    return start;
}

bool heap_give_back(const void *caller) {
    /* The driver and glibc may be allocating under a lock that giving back needs. */
    CodeRole role = session_running() ? objects_role(caller) : CODE_PROGRAM;
    if (in_heap || guard_depth || role == CODE_DRIVER || role == CODE_GLIBC)
        return false;
    int saved_errno = errno;
    in_heap = true;
    size_t idle = pool_idle_bytes();
    pool_trim(0);
    bool released = pool_idle_bytes() < idle;
    in_heap = false;
    errno = saved_errno;
    return released;
}

bool heap_purge(void) {
    if (in_heap || guard_depth)
        return false;
    int saved_errno = errno;
    in_heap = true;
    pool_purge();
    bool purged = arena_purge();
    in_heap = false;
    errno = saved_errno;
    return purged;
}

void heap_live_bytes(size_t bytes[MEMORY_KINDS]) {
    memset(bytes, 0, MEMORY_KINDS * sizeof *bytes);
    if (in_heap)
        return;
    in_heap = true;
    blocks_lock();
    FOR_EACH_BLOCK (block)
        for (Allocation each = {0}; allocation_next(block, block_span(block), &each);)
            bytes[block->kind] += each.size;
    blocks_unlock();
    in_heap = false;
}
