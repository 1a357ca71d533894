/* Which block, if any, holds an address. Every free in the process asks. */
#pragma once

#include "shim/blocks/block.h"

/* Two levels cover 48 bits. A leaf spans 64 GiB and is never freed. */
#define BLOCK_MAP_LEAF_BITS 15
#define BLOCK_MAP_ROOT_BITS 12

typedef Block *_Atomic BlockMapLeaf[1 << BLOCK_MAP_LEAF_BITS];

extern HIDDEN BlockMapLeaf *_Atomic block_map_root[1 << BLOCK_MAP_ROOT_BITS];

static inline Block *block_map_find(uintptr_t address) {
    uintptr_t granule = address >> GRANULE_SHIFT;
    BlockMapLeaf *leaf = atomic_load_explicit(
        &block_map_root[(granule >> BLOCK_MAP_LEAF_BITS) % COUNT_OF(block_map_root)],
        memory_order_acquire);
    if (LIKELY(!leaf))
        return NULL;
    return atomic_load_explicit(&(*leaf)[granule % COUNT_OF(*leaf)], memory_order_acquire);
}

/* No block has ever started below this. */
extern HIDDEN _Atomic uintptr_t block_map_lowest;

/* A null block clears the span. The caller holds the block list's lock. Fails, changing nothing, if
 * there is no memory for a leaf. */
bool block_map_set(Span span, Block *block);
