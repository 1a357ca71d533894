#include "shim/heap/early_blocks.h"

#include "shim/base/lock.h"
#include "shim/base/next.h"
#include "shim/blocks/blocks.h"
#include "shim/driver/events.h"
#include "shim/driver/session.h"
#include "shim/heap/source.h"
#include "shim/kinds/choice.h"

atomic_bool early_blocks_exist;

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

bool early_blocks_try_hold_off(void) {
    bool held = pthread_rwlock_tryrdlock(&lock) == 0;
    IF_CHECKED(rank_count(RANK_EARLY_BLOCKS, held));
    return held;
}

void early_blocks_allow(void) {
    IF_CHECKED(rank_count(RANK_EARLY_BLOCKS, -1));
    pthread_rwlock_unlock(&lock);
}

/* Idle blocks wait: they are not reused while the driver has memory to give. */
static Block *next_early_block(void) {
    blocks_lock();
    Block *block = blocks_first();
    while (block && (kind_is(block->kind, GPU_VISIBLE) || block->refused || !block->used_end))
        block = block->next;
    if (!block)
        early_blocks_exist = false;
    blocks_unlock();
    return block;
}

void early_blocks_register(void) {
    if (choice_leaves_alone()) {
        early_blocks_exist = false;
        return;
    }
    IF_CHECKED(rank_check_order(RANK_EARLY_BLOCKS));
    pthread_rwlock_wrlock(&lock);
    IF_CHECKED(rank_count(RANK_EARLY_BLOCKS, 1));
    for (Block *block = NULL; (block = next_early_block());) {
        next.madvise(block->base, block->size, MADV_HUGEPAGE);
        Fallback why = source_register(block_span(block), false, true);
        blocks_lock();
        if (why) {
            block->refused = true;
        } else {
            if (!block->inherited)
                next.madvise(block->base, block->size, MADV_DONTFORK);
            source_recount(block, MEMORY_IN_PLACE, block->size);
        }
        blocks_unlock();
        if (why) {
            counters_fall_back(why, block->size);
            source_explain(MEMORY_IN_PLACE, why);
        }
    }
    early_blocks_allow();
}

ON_EVENT(forked, (void)) {
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}
