#include "shim/blocks/blocks.h"

#include "shim/base/lock.h"
#include "shim/base/maps.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"

#define BLOCKS_PER_BATCH 1024

static Lock lock = LOCK_OF(BLOCKS);
static Block *first, *spare;
static Block *batch, *batch_end;

void blocks_lock(void) {
    lock_spinning(&lock);
}

void blocks_unlock(void) {
    lock_release(&lock);
}

Block *blocks_first(void) {
    ASSERT_HELD(BLOCKS);
    return first;
}

static bool ensure_spare(void) {
    if (spare)
        return true;
    if (batch == batch_end) {
        Block *fresh = maps_create(BLOCKS_PER_BATCH * sizeof *fresh, 0);
        if (!fresh)
            return false;
        batch = fresh;
        batch_end = fresh + BLOCKS_PER_BATCH;
    }
    spare = batch++;
    return true;
}

Block *blocks_add(const BlockMemory *memory) {
    ASSERT_HELD(BLOCKS);
    if (!ensure_spare())
        return NULL;
    Block *block = spare;
    block->base = memory->base;
    block->size = block->used_end = memory->size;
    block->kind = memory->kind;
    block->handle = memory->handle;
    block->carved = memory->carved;
    block->began_zeroed = memory->zeroed || !kind_is(memory->kind, DRIVER_OWNED);
    block->dirty_end = block->began_zeroed ? 0 : memory->size;
    block->written_end = block->dirty_end;
    block->inherited = block->file_backed = block->refused = block->reused = false;
    block->protected = false;
    if (!block_map_set(block_span(block), block))
        return NULL;

    spare = block->next;
    block->previous = NULL;
    block->next = first;
    if (first)
        first->previous = block;
    return first = block;
}

void blocks_remove(Block *block) {
    ASSERT_HELD(BLOCKS);
    block_map_set(block_span(block), NULL);
    allocation_discard_indexes(block);
    *(block->previous ? &block->previous->next : &first) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    block->idle_order = 0;
    block->next = spare;
    spare = block;
}
