/* jemalloc arenas that carve allocations out of chunks. */
#pragma once

#include "shim/blocks/allocation.h"
#include "shim/observe/counters.h"

/* Two of this size fit in a chunk. Larger allocations get a block of their own. */
#define ARENA_CHUNK_CAPACITY (64 * MIB) /* one of jemalloc's size classes */
#define ARENA_LARGEST (28 * MIB)
#define ARENA_LARGEST_ALIGNMENT GRANULE

/* A granule moves with all that is in it, so there an array of any weight gets its own. */
static inline size_t arena_largest(MemoryKind kind) {
    return kind_is(kind, MOVES) ? MIB : ARENA_LARGEST;
}

typedef struct {
    size_t size;
    size_t alignment; /* a power of two, or 0 */
    bool growing;     /* realloc is making it a little larger, and may well do so again */
    bool zeroed;
} Request;

typedef struct {
    char *start;
    size_t dirty; /* how many of its first bytes may not be zero */
} Granted;

/* A null start comes with the reason. */
Granted arena_allocate(MemoryKind kind, const Request *request, Fallback *why);

/* The reserve is one block that serves every size and is never given back. */
Fallback arena_reserve(MemoryKind kind, size_t bytes);
Granted arena_allocate_reserved(const Request *request);

/* In place. */
bool arena_resize(const Allocation *allocation, size_t size);

void arena_free(const Allocation *allocation);

/* Drops the ordinary pages between allocations. Returns whether there were any. */
bool arena_purge(void);

/* For fork. No arena changes in between. */
void arena_lock_all(void);
void arena_unlock_all(bool in_child);
