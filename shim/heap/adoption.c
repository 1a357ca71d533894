#include "shim/heap/adoption.h"

#include "shim/base/next.h"
#include "shim/heap/registry.h"
#include "shim/heap/source.h"
#include "shim/heap/startup.h"

atomic_bool adoption_due;

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

bool adoption_try_hold_off(void) {
    return pthread_rwlock_tryrdlock(&lock) == 0;
}

void adoption_allow(void) {
    pthread_rwlock_unlock(&lock);
}

/* Idle blocks wait: they are not reused while the driver has memory to give. */
static Block *next_orphan(void) {
    registry_lock();
    Block *block = registry_first();
    while (block && (block->kind != MEMORY_UNREGISTERED || block->refused || !block->used_end))
        block = block->next;
    if (!block)
        adoption_due = false;
    registry_unlock();
    return block;
}

void adoption_run(void) {
    pthread_rwlock_wrlock(&lock);
    for (Block *block = NULL; (block = next_orphan());) {
        next.madvise(block->base, block->size, MADV_HUGEPAGE);
        Fallback why = source_register(block_span(block), false);
        registry_lock();
        if (why) {
            block->refused = true;
        } else {
            if (!block->inherited)
                next.madvise(block->base, block->size, MADV_DONTFORK);
            source_recount(block, MEMORY_REGISTERED, block->size);
        }
        registry_unlock();
        if (why) {
            counters_fall_back(why, block->size);
            source_explain(MEMORY_REGISTERED, why);
        }
    }
    pthread_rwlock_unlock(&lock);
}

void adoption_after_fork(void) {
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}
