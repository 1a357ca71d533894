#include "shim/blocks/block_map.h"

#include "shim/base/maps.h"

BlockMapLeaf *_Atomic block_map_root[1 << BLOCK_MAP_ROOT_BITS];
_Atomic uintptr_t block_map_lowest = UINTPTR_MAX;

bool block_map_set(Span span, Block *block) {
    size_t first = span.start >> GRANULE_SHIFT;
    size_t last = (span.end - 1) >> GRANULE_SHIFT;
    if (last >> BLOCK_MAP_LEAF_BITS >= COUNT_OF(block_map_root))
        return false;
    for (size_t leaf = first >> BLOCK_MAP_LEAF_BITS; leaf <= last >> BLOCK_MAP_LEAF_BITS; leaf++) {
        if (!block_map_root[leaf])
            block_map_root[leaf] = maps_create(sizeof(BlockMapLeaf), 0);
        if (!block_map_root[leaf])
            return false;
    }
    block_map_lowest = size_min(block_map_lowest, span.start);
    for (size_t granule = first; granule <= last; granule++) {
        BlockMapLeaf *leaf = block_map_root[granule >> BLOCK_MAP_LEAF_BITS];
        atomic_store_explicit(&(*leaf)[granule % COUNT_OF(*leaf)], block, memory_order_release);
    }
    return true;
}
