#include "shim/heap/registry.h"

#include "shim/base/lock.h"
#include "shim/base/maps.h"
#include "shim/heap/allocation.h"
#include "shim/heap/ranges.h"

#define BLOCKS_PER_BATCH 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block *first, *spare;
static Block *batch, *batch_end;

void registry_lock(void) {
    lock_spinning(&lock);
}

void registry_unlock(void) {
    pthread_mutex_unlock(&lock);
}

Block *registry_first(void) {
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

Block *registry_add(char *base, size_t size, MemoryKind kind, void *driver_pointer) {
    if (!ensure_spare())
        return NULL;
    Block *block = spare;
    block->base = base;
    block->size = size;
    block->kind = kind;
    block->driver_pointer = driver_pointer;
    block->dirty_end = memory_driver_owned(kind) ? size : 0;
    block->used_end = size;
    block->written_end = block->dirty_end;
    block->inherited = block->file_backed = block->refused = false;
    block->protected = false;
    if (!ranges_set(block_span(block), block))
        return NULL;

    spare = block->next;
    block->previous = NULL;
    block->next = first;
    if (first)
        first->previous = block;
    return first = block;
}

void registry_remove(Block *block) {
    ranges_set(block_span(block), NULL);
    allocation_discard_ledgers(block);
    *(block->previous ? &block->previous->next : &first) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    block->idle_order = 0;
    block->next = spare;
    spare = block;
}
