#include "shim/heap/ranges.h"

#include "shim/base/maps.h"

RangesLeaf *_Atomic ranges_root[1 << RANGES_ROOT_BITS];

bool ranges_set(Span span, Block *block) {
    size_t first = span.start >> GRANULE_SHIFT;
    size_t last = (span.end - 1) >> GRANULE_SHIFT;
    if (last >> RANGES_LEAF_BITS >= COUNT_OF(ranges_root))
        return false;
    for (size_t leaf = first >> RANGES_LEAF_BITS; leaf <= last >> RANGES_LEAF_BITS; leaf++) {
        if (!ranges_root[leaf])
            ranges_root[leaf] = maps_create(sizeof(RangesLeaf), 0);
        if (!ranges_root[leaf])
            return false;
    }
    for (size_t granule = first; granule <= last; granule++) {
        RangesLeaf *leaf = ranges_root[granule >> RANGES_LEAF_BITS];
        atomic_store_explicit(&(*leaf)[granule % COUNT_OF(*leaf)], block, memory_order_release);
    }
    return true;
}
