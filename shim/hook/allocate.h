/* What malloc and operator new share. */
#pragma once

#include "shim/base/next.h"
#include "shim/blocks/block_map.h"

/* For a request that is not below process_small_below. Null sends it to the next allocator. */
void *allocate_large(size_t size, size_t alignment, bool zero, const void *caller);

void allocate_free(Block *block, void *pointer);

/* Resizes one of the shim's allocations. `normal` allocates on the heap that small blocks use. */
void *allocate_move(Block *block, void *pointer, size_t size, const void *caller,
                    void *(*normal)(size_t size));

size_t allocate_usable_size(Block *block, void *pointer);

static inline Block *allocate_owner(const void *pointer) {
    return block_map_find((uintptr_t)pointer);
}
