/* The live allocations in blocks. jemalloc cannot resolve an interior pointer, and nothing may be
 * written beside the user's data, so each chunk has an index of its own. */
#pragma once

#include "shim/blocks/block.h"

/* What has happened to an allocation. The marks go when it is freed. */
enum {
    MARK_LIVE = 1,
    MARK_PLACED = 2,          /* placement has looked at it */
    MARK_STEERED = 4,         /* the program gives its own hints */
    MARK_WATCHED = 8,         /* another module has notes on it that go by its address */
    MARK_DEVICE_ADDRESS = 16, /* the program has been given a part of it as one */
    MARK_PROTECTED = 32,      /* some of its pages may not be writable */
    MARK_QUARANTINED = 64,    /* freed, but kept from reuse */
    MARK_HOST_LOCKED = 128,   /* the program has registered it, or runs on it */
    MARK_SECTIONED = 256,     /* clauses have named a part of it, so a pointer does not mean all */
    MARK_FOLLOWED = 512,      /* placement has noted the pointers in it */
    MARK_COPIED = 1024,       /* it has been the host's side of a copy */
    MARK_ADVISED = 2048, /* the program has locked or remapped it, or advised on forks or dumps */

    MARKS_THAT_PIN = MARK_PROTECTED | MARK_HOST_LOCKED, /* it must stay on the host */
    MARKS_OF_PLACEMENT = MARK_PLACED | MARK_SECTIONED | MARK_FOLLOWED,
    MARKS_WATCHED = MARK_WATCHED | MARK_STEERED | MARKS_OF_PLACEMENT,
};

#define LARGEST_ALLOCATION (((size_t)1 << 40) - 1)

typedef struct {
    Block *block;
    char *start;
    size_t size;
    unsigned marks;
    _Atomic uint64_t *record;
} Allocation;

static inline Span allocation_span(const Allocation *allocation) {
    return span_of(allocation->start, allocation->size);
}

/* Two allocations must not start within one unit of their chunk's grain. */
size_t allocation_unit(Grain grain);

/* The index that makes `block` a chunk, or null if memory is short. */
ChunkIndex *allocation_chunk_index(Block *block, Grain grain);

/* Gives back the memory of a block's indexes, which must be empty. */
void allocation_discard_indexes(Block *block);

/* For a chunk, these three need its arena's lock. */
void allocation_add(Block *block, char *start, size_t size);
void allocation_resize(const Allocation *allocation, size_t size);
void allocation_remove(const Allocation *allocation);

/* The allocation that starts at `start`. */
bool allocation_at(Block *block, const void *start, Allocation *allocation);

/* The allocation that holds `address`, which may be any number at all. */
bool allocation_find(uintptr_t address, Allocation *allocation);

/* Returns false if it had all of these marks already, or is gone. */
bool allocation_mark(const Allocation *allocation, unsigned marks);

void allocation_unmark(const Allocation *allocation, unsigned marks);

/* Whether any allocation that overlaps `span`, which lies in one block, has any of the marks. */
bool allocation_any_marked(Span span, unsigned marks);

/* Steps `allocation` through those of `block` that overlap `within`. Start with it zeroed. */
bool allocation_next(Block *block, Span within, Allocation *allocation);
