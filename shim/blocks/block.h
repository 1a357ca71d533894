/* A block: one mapping or driver allocation. It is idle, a chunk that an arena carves up, or
 * the direct home of one allocation. */
#pragma once

#include "cuda/kinds.h"
#include "shim/base/spans.h"

/* Blocks start and end on granules, so an address's granule alone tells its block. */
#define GRANULE_SHIFT 21
#define GRANULE ((size_t)1 << GRANULE_SHIFT)

/* The memory behind a block, as its kind obtains and releases it. */
typedef struct {
    char *base;
    size_t size;
    MemoryKind kind;
    void *handle; /* the kind's own */
    bool read_only;
    bool carved; /* it is to be a chunk */
    bool for_calloc;
    bool zeroed; /* the driver owns it, and it is known to read as zero all the same */
} BlockMemory;

typedef struct Arena Arena;
typedef struct ChunkIndex ChunkIndex;

/* Chunks are carved either finely or by pages, and each way has its own index. */
typedef enum { GRAIN_FINE, GRAIN_PAGE, GRAIN_COUNT } Grain;

/* These are never unmapped, only reused: kernel arguments that merely look like pointers are
 * looked up without a lock, while the block may be going away. */
typedef struct Block {
    _Alignas(64) char *base;
    size_t size;
    _Atomic MemoryKind kind;
    ChunkIndex *_Atomic chunk_index; /* set while it is a chunk */
    Arena *_Atomic arena;
    char *_Atomic direct_start;
    _Atomic uint64_t direct_record; /* nonzero while a direct allocation lives here */
    size_t written_end;             /* for its user: from this offset on it is still zero */

    /* Under the block list's lock. */
    size_t dirty_end; /* beyond both this and used_end, it reads as zero */
    size_t used_end;  /* its user touches nothing from this offset on; 0 while idle */
    struct Block *next_idle, *previous_idle;
    struct Block *newer, *older; /* among all idle blocks */
    uint64_t idle_order;         /* nonzero while idle */
    uint64_t idle_stamp;
    size_t shelf;
    struct Block *next, *previous;
    bool carved;      /* it was made to be a chunk */
    bool inherited;   /* fork leaves it to the kernel, since a thread's stack may be here */
    bool file_backed; /* it is a forked child's snapshot on disk */
    bool began_zeroed;
    bool reused;  /* it has been taken from the pool */
    bool refused; /* registering it failed */

    atomic_bool protected; /* the program has called mprotect on it */
    void *handle;          /* as in BlockMemory */
    size_t copy_offset;    /* during fork: its place in the snapshot */
    ChunkIndex *indexes[GRAIN_COUNT];
} Block;

static inline Span block_span(const Block *block) {
    return span_of(block->base, block->size);
}

/* Whether it is plain anonymous memory, whose pages may be moved, or dropped to read as zero. */
static inline bool block_is_plain(const Block *block) {
    return !kind_is(block->kind, GPU_VISIBLE) && !block->file_backed;
}

/* Notes that a range is being handed out. Returns how many of its first bytes may not be zero. */
static inline size_t block_write(Block *block, size_t offset, size_t size) {
    size_t dirty = size_min(size, block->written_end - size_min(block->written_end, offset));
    block->written_end = size_max(block->written_end, offset + size);
    return dirty;
}
