/* Every block of the process. */
#pragma once

#include "shim/heap/block.h"

/* No driver call and no call of the next allocator is made under this lock. */
void registry_lock(void);
void registry_unlock(void);

/* The rest needs the lock. */

Block *registry_first(void);

#define FOR_EACH_BLOCK(block)                                                                      \
    for (Block *block = registry_first(); (block); (block) = (block)->next)

/* Makes the memory findable. Null if there is no memory for the bookkeeping. */
Block *registry_add(char *base, size_t size, MemoryKind kind, void *driver_pointer);

/* The memory is the caller's to release, afterwards. */
void registry_remove(Block *block);
