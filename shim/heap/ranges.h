/* Which block, if any, holds an address. Every free in the process asks. */
#pragma once

#include "shim/heap/block.h"

/* Two levels cover 48 bits. A leaf spans 64 GiB and is never freed. */
#define RANGES_LEAF_BITS 15
#define RANGES_ROOT_BITS 12

typedef Block *_Atomic RangesLeaf[1 << RANGES_LEAF_BITS];

extern HIDDEN RangesLeaf *_Atomic ranges_root[1 << RANGES_ROOT_BITS];

static inline Block *ranges_find(uintptr_t address) {
    uintptr_t granule = address >> GRANULE_SHIFT;
    RangesLeaf *leaf = atomic_load_explicit(
        &ranges_root[(granule >> RANGES_LEAF_BITS) % COUNT_OF(ranges_root)], memory_order_acquire);
    if (LIKELY(!leaf))
        return NULL;
    return atomic_load_explicit(&(*leaf)[granule % COUNT_OF(*leaf)], memory_order_acquire);
}

/* A null block clears the span. The caller holds the registry's lock. Fails, changing nothing, if
 * there is no memory for a leaf. */
bool ranges_set(Span span, Block *block);
