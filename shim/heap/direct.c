#include "shim/heap/direct.h"

#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/blocks.h"
#include "shim/heap/early_blocks.h"
#include "shim/heap/pool.h"

#include <sys/mman.h>

/* Arrays that all began on a huge page would fight for the same cache sets. */
#define COLOUR_COUNT 61
#define COLOUR_STEP (4 * KIB + 256)
#define LEAST_COLOUR_ROOM (7 * COLOUR_STEP) /* More is used where the last granule has it. */

/* An idle block may be this much too large. */
#define REUSE_SLACK (256 * MIB)

/* Room to grow makes stepwise realloc take linear time. */
static size_t with_headroom(size_t used) {
    return align_up(used + used / 4, GRANULE);
}

Granted direct_allocate(MemoryKind kind, const Request *request, Fallback *why) {
    size_t alignment = size_max(request->alignment, 256);
    size_t used = align_up(request->size + LEAST_COLOUR_ROOM + alignment, GRANULE);
    size_t fresh = request->growing ? with_headroom(used) : used;
    size_t slack = used > ARENA_LARGEST ? REUSE_SLACK : used / 4;
    Block *block = pool_take(
        &(BlockRequest){kind, used, fresh, fresh + slack, .zeroed = request->zeroed}, why);
    if (!block)
        return (Granted){0};

    uintptr_t base = (uintptr_t)block->base;
    size_t colours = size_min((used - request->size - alignment) / COLOUR_STEP + 1, COLOUR_COUNT);
    size_t colour = hash_word(base >> GRANULE_SHIFT, 16) % colours * COLOUR_STEP;
    size_t offset = align_up(base + colour, alignment) - base;
    allocation_add(block, block->base + offset, request->size);
    return (Granted){block->base + offset, block_write(block, offset, request->size)};
}

/* Moves the pages, not their contents. Needs the block list's lock. */
static bool remap(Block *block, size_t used) {
    size_t size = with_headroom(used);
    char *target = maps_create(size, GRANULE);
    if (!target)
        return false;
    bool findable = block_map_set(span_of(target, size), block);
    if (findable) {
        block_map_set(block_span(block), NULL); /* Another thread may map there at once. */
        if (mremap(block->base, block->size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) ==
            target) {
            block->direct_start = target + (block->direct_start - block->base);
            block->base = target;
            pool_use(block, used, size);
            return true;
        }
        block_map_set(block_span(block), block);
        block_map_set(span_of(target, size), NULL);
    }
    /* A failed mremap may have unmapped the target already, and it may be another's by now. */
    if (!findable)
        munmap(target, size);
    return false;
}

void *direct_resize(const Allocation *allocation, size_t size) {
    Block *block = allocation->block;
    if (size <= arena_largest(block->kind) / 2)
        return NULL;
    size_t used = align_up((size_t)(allocation->start - block->base) + size, GRANULE);
    bool resized = used == block->used_end;
    if (!resized) {
        bool movable = early_blocks_try_hold_off();
        blocks_lock();
        bool too_roomy = used < block->used_end && block->size > with_headroom(used);
        if (used <= block->size && !too_roomy) {
            pool_use(block, used, block->size);
            resized = true;
        } else if (movable && block_is_plain(block) && !block->refused) {
            resized = remap(block, used);
        }
        blocks_unlock();
        if (movable)
            early_blocks_allow();
    }
    if (!resized)
        return NULL;
    allocation_resize(allocation, size);
    block_write(block, (size_t)(block->direct_start - block->base), size);
    return block->direct_start;
}

void direct_free(const Allocation *allocation) {
    allocation_remove(allocation);
    pool_give(allocation->block);
}
