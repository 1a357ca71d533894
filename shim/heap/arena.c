/* The extent hooks never call the driver, which may itself be waiting on malloc. When jemalloc runs
 * out, a chunk is fetched with no lock held, and staged for the hook to hand over. */
#include "shim/heap/arena.h"

#include "shim/base/lock.h"
#include "shim/base/next.h"
#include "shim/base/system.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/blocks.h"
#include "shim/heap/early_blocks.h"
#include "shim/heap/jemalloc.h"
#include "shim/heap/pool.h"
#include "shim/heap/recent.h"

#include <stdio.h>
#include <unistd.h>

#define LANE_COUNT 16
#define REFUSALS_PER_TRY 1000
#define PAGE_GRAIN_FROM (16 * KIB)
#define PAGE_GRAIN_ALIGNMENT 256 /* what CUDA's libraries assume of an allocation */
/* A fault on demand-paged memory takes at least this much, so no two arrays share it. */
#define FAULT_UNIT (64 * KIB)

struct Arena {
    _Alignas(64) Lock lock;
    int flags; /* for jemalloc's calls */
    Grain grain;
    size_t capacity; /* of each chunk */
    size_t chunk_count;
    Block *staged;  /* for the hook to take */
    Block *emptied; /* by the hook, linked through next_idle */
    atomic_bool ready;
    extent_hooks_t hooks;
    struct Arena *next;
};

/* Threads share lane 0 until they collide there. */
static Arena arenas[MEMORY_KINDS][GRAIN_COUNT][LANE_COUNT];
static _Thread_local unsigned lane;
static _Thread_local bool has_own_lane;

static Arena reserve;
static Recent recent; /* under the reserve's lock */
static atomic_bool reserved;

static Lock creation_lock = LOCK_OF(ARENA_CREATION);
static Arena *created;
static size_t page_size; /* jemalloc's, by which it pads every large extent */

static Arena *arena_of(extent_hooks_t *hooks) {
    return (Arena *)(void *)((char *)hooks - offsetof(Arena, hooks));
}

static void *hook_allocate(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment,
                           bool *zero, bool *commit, unsigned index) {
    (void)index;
    Arena *arena = arena_of(hooks);
    Block *chunk = arena->staged;
    if (!chunk || wanted || *zero || size > chunk->size || alignment > GRANULE)
        return NULL;
    arena->staged = NULL;
    arena->chunk_count++;
    *commit = true;
    return chunk->base;
}

/* As in all of jemalloc's hooks, true means refused. */
static bool hook_deallocate(extent_hooks_t *hooks, void *start, size_t size, bool committed,
                            unsigned index) {
    (void)committed, (void)index;
    Arena *arena = arena_of(hooks);
    Block *chunk = block_map_find((uintptr_t)start);
    if (start != chunk->base || size < arena->capacity + page_size)
        return true;
    chunk->chunk_index = NULL;
    chunk->arena = NULL;
    chunk->next_idle = arena->emptied;
    arena->emptied = chunk;
    arena->chunk_count--;
    return false;
}

static bool hook_split(extent_hooks_t *hooks, void *start, size_t size, size_t front, size_t back,
                       bool committed, unsigned index) {
    (void)hooks, (void)start, (void)size, (void)front, (void)back, (void)committed, (void)index;
    return false;
}

/* An allocation across two blocks could be neither copied nor prefetched. */
static bool hook_merge(extent_hooks_t *hooks, void *front, size_t front_size, void *back,
                       size_t back_size, bool committed, unsigned index) {
    (void)hooks, (void)front_size, (void)back_size, (void)committed, (void)index;
    return block_map_find((uintptr_t)front) != block_map_find((uintptr_t)back);
}

static bool set_up(Arena *arena, Grain grain, size_t capacity) {
    if (private_mallctl("arenas.page", &page_size, &(size_t){sizeof page_size}, NULL, 0))
        return false;
    arena->hooks = (extent_hooks_t){.alloc = hook_allocate,
                                    .dalloc = hook_deallocate,
                                    .split = hook_split,
                                    .merge = hook_merge};
    /* jemalloc's arena_config_t. Its own metadata must stay out of the chunks. */
    struct {
        extent_hooks_t *hooks;
        bool metadata_use_hooks;
    } config = {&arena->hooks, false};
    unsigned index = 0;
    if (private_mallctl("experimental.arenas_create_ext", &index, &(size_t){sizeof index}, &config,
                        sizeof config))
        return false;

    char name[64];
    snprintf(name, sizeof name, "arena.%u.oversize_threshold", index);
    size_t returned_from = arena == &reserve ? SIZE_MAX : capacity + page_size;
    if (private_mallctl(name, NULL, NULL, &returned_from, sizeof returned_from))
        return false;

    arena->lock = (Lock)LOCK_OF(ARENA);
    arena->flags = (int)MALLOCX_ARENA(index) | MALLOCX_TCACHE_NONE;
    arena->grain = grain;
    arena->capacity = capacity;
    arena->next = created;
    created = arena;
    return true;
}

static bool ensure_ready(Arena *arena, Grain grain, size_t capacity) {
    if (LIKELY(arena->ready))
        return true;
    lock_take(&creation_lock);
    if (!arena->ready)
        arena->ready = set_up(arena, grain, private_nallocx(capacity, 0));
    lock_release(&creation_lock);
    return arena->ready;
}

/* Chunks that emptied go to the pool only now, since that may call the driver. */
static void unlock(Arena *arena) {
    Block *emptied = arena->emptied;
    arena->emptied = NULL;
    lock_release(&arena->lock);
    while (emptied) {
        Block *chunk = emptied;
        emptied = chunk->next_idle;
        pool_give(chunk);
    }
}

/* The smallest size that jemalloc serves from an extent of its own, rather than from a slab. */
static size_t smallest_extent(void) {
    return 4 * page_size;
}

static size_t extent_size(const Arena *arena, size_t size) {
    return size_max(size, arena->grain == GRAIN_PAGE ? PAGE_GRAIN_FROM : 1);
}

static Granted grant_at(char *start, size_t size) {
    if (!start)
        return (Granted){0};
    Block *chunk = block_map_find((uintptr_t)start);
    allocation_add(chunk, start, size);
    return (Granted){start, block_write(chunk, (size_t)(start - chunk->base), size)};
}

static Granted carve(Arena *arena, const Request *request) {
    size_t least = arena->grain == GRAIN_PAGE ? PAGE_GRAIN_ALIGNMENT : allocation_unit(GRAIN_FINE);
    int flags =
        arena->flags | MALLOCX_LG_ALIGN(__builtin_ctzl(size_max(request->alignment, least)));
    char *start =
        arena->chunk_count ? private_mallocx(extent_size(arena, request->size), flags) : NULL;
    return grant_at(start, request->size);
}

/* jemalloc asks its hook for exactly what it needs, so allocate the whole chunk and shrink that to
 * a placeholder: the rest becomes free space. Freeing the placeholder too early returns the chunk.
 */
static Fallback grow(Arena *arena, MemoryKind kind, const Request *request, Granted *grant) {
    size_t size = align_up(arena->capacity + page_size, GRANULE);
    Fallback why = FALLBACK_NONE;
    Block *chunk = pool_take(&(BlockRequest){kind, size, size, size, true}, &why);
    if (!chunk)
        return why;
    ChunkIndex *chunk_index = allocation_chunk_index(chunk, arena->grain);

    lock_spinning(&arena->lock);
    arena->staged = chunk;
    int flags = arena->flags | MALLOCX_LG_ALIGN(__builtin_ctzl(page_size));
    void *placeholder = chunk_index ? private_mallocx(arena->capacity, flags) : NULL;
    arena->staged = NULL;
    if (placeholder) {
        chunk->arena = arena;
        chunk->chunk_index = chunk_index;
        private_xallocx(placeholder, smallest_extent(), 0, flags);
        if (request)
            *grant = carve(arena, request);
        private_dallocx(placeholder, arena->flags);
    }
    unlock(arena);
    if (!placeholder)
        pool_give(chunk);
    return placeholder && (!request || grant->start) ? FALLBACK_NONE : FALLBACK_NO_MEMORY;
}

static void take_own_lane(void) {
    static atomic_uint lanes_given;
    lane = ++lanes_given % (unsigned)size_min(size_max(system_cpu_count(), 2), LANE_COUNT);
    has_own_lane = true;
}

static Granted allocate_in(MemoryKind kind, Grain grain, const Request *request, Fallback *why) {
    /* Blocks become registered in place, so the two kinds share their arenas. */
    Arena *arena = &arenas[kind == MEMORY_EARLY ? MEMORY_IN_PLACE : kind][grain][lane];
    *why = FALLBACK_NO_MEMORY;
    if (!ensure_ready(arena, grain, ARENA_CHUNK_CAPACITY))
        return (Granted){0};
    if (!lock_try(&arena->lock)) {
        if (!has_own_lane)
            take_own_lane();
        lock_spinning(&arena->lock);
    }
    Granted grant = carve(arena, request);
    unlock(arena);
    if (!grant.start)
        *why = grow(arena, kind, request, &grant);
    return grant;
}

Granted arena_allocate(MemoryKind kind, const Request *request, Fallback *why) {
    Request apart;
    if (kind_is(kind, DEMAND_PAGED) && request->size >= FAULT_UNIT) {
        apart = (Request){request->size, size_max(request->alignment, FAULT_UNIT)};
        request = &apart;
    }
    if (request->size >= PAGE_GRAIN_FROM)
        return allocate_in(kind, GRAIN_PAGE, request, why);

    /* Small requests come by the million, and must not each pay to learn that there is no room. */
    static _Thread_local struct {
        unsigned left;
        Fallback why;
    } refusals[MEMORY_KINDS];
    if (UNLIKELY(refusals[kind].left)) {
        refusals[kind].left--;
        *why = refusals[kind].why;
        return (Granted){0};
    }
    Granted grant = allocate_in(kind, GRAIN_FINE, request, why);
    if (UNLIKELY(!grant.start)) {
        refusals[kind].left = REFUSALS_PER_TRY;
        refusals[kind].why = *why;
    }
    return grant;
}

Fallback arena_reserve(MemoryKind kind, size_t bytes) {
    if (bytes > LARGEST_ALLOCATION || !ensure_ready(&reserve, GRAIN_PAGE, size_max(bytes, GRANULE)))
        return FALLBACK_NO_MEMORY;
    Fallback why = grow(&reserve, kind, NULL, NULL);
    reserved = !why;
    return why;
}

Granted arena_allocate_reserved(const Request *request) {
    /* Each would take whole pages here, and threshold 0 would use the reserve up on them. */
    if (LIKELY(!reserved) || request->size < PAGE_GRAIN_FROM || request->size > reserve.capacity ||
        request->alignment > ARENA_LARGEST_ALIGNMENT)
        return (Granted){0};
    lock_spinning(&reserve.lock);
    size_t size = request->size;
    char *ready = request->alignment <= PAGE_GRAIN_ALIGNMENT
                      ? recent_take(&recent, size, size + size / 8)
                      : NULL;
    Granted grant = ready ? grant_at(ready, size) : carve(&reserve, request);
    if (!grant.start && recent.count) {
        while ((ready = recent_take(&recent, 0, SIZE_MAX)))
            private_dallocx(ready, reserve.flags);
        grant = carve(&reserve, request);
    }
    unlock(&reserve);
    return grant;
}

bool arena_resize(const Allocation *allocation, size_t size) {
    Arena *arena = allocation->block->arena;
    if (arena != &reserve && size > arena_largest(allocation->block->kind))
        return false;
    /* A slab's slot cannot shrink, and would keep its whole size. */
    if (size < allocation->size / 2 && allocation->size < smallest_extent())
        return false;
    lock_spinning(&arena->lock);
    bool fits =
        private_xallocx(allocation->start, extent_size(arena, size), 0, arena->flags) >= size;
    if (fits) {
        allocation_resize(allocation, size);
        block_write(allocation->block, (size_t)(allocation->start - allocation->block->base), size);
    }
    unlock(arena);
    return fits;
}

void arena_free(const Allocation *allocation) {
    Arena *arena = allocation->block->arena;
    lock_spinning(&arena->lock);
    allocation_remove(allocation);
    if (arena != &reserve || !recent_keep(&recent, allocation->start, allocation->size))
        private_dallocx(allocation->start, arena->flags);
    unlock(arena);
}

static bool drop(Span gap) {
    size_t page = (size_t)getpagesize();
    gap = (Span){align_up(gap.start, page), align_down(gap.end, page)};
    return gap.start < gap.end && !next.madvise((void *)gap.start, span_size(gap), MADV_DONTNEED);
}

/* jemalloc keeps nothing in a chunk, so all that lies between allocations is free. */
static bool purge_chunk(Block *chunk) {
    bool purged = false;
    Span gap = {(uintptr_t)chunk->base};
    for (Allocation each = {0}; allocation_next(chunk, block_span(chunk), &each);) {
        gap.end = (uintptr_t)each.start;
        purged |= drop(gap);
        gap.start = allocation_span(&each).end;
    }
    gap.end = (uintptr_t)chunk->base + chunk->written_end;
    return drop(gap) || purged;
}

bool arena_purge(void) {
    if (!early_blocks_try_hold_off())
        return false;
    bool purged = false;
    lock_take(&creation_lock);
    for (Arena *arena = created; arena; arena = arena->next) {
        lock_spinning(&arena->lock);
        blocks_lock();
        FOR_EACH_BLOCK (block)
            if (block->arena == arena && block->chunk_index && block_is_plain(block))
                purged |= purge_chunk(block);
        blocks_unlock();
        lock_release(&arena->lock);
    }
    lock_release(&creation_lock);
    early_blocks_allow();
    return purged;
}

void arena_lock_all(void) {
    lock_take(&creation_lock);
    for (Arena *arena = created; arena; arena = arena->next)
        lock_spinning(&arena->lock);
    if (jemalloc_fork_handlers.prepare)
        jemalloc_fork_handlers.prepare();
}

void arena_unlock_all(bool in_child) {
    if (jemalloc_fork_handlers.prepare)
        (in_child ? jemalloc_fork_handlers.child : jemalloc_fork_handlers.parent)();
    for (Arena *arena = created; arena; arena = arena->next)
        lock_release(&arena->lock);
    lock_release(&creation_lock);
}
