/* Every block of the process. */
#pragma once

#include "shim/blocks/block.h"

/* No driver call and no call of the next allocator is made under this lock. */
void blocks_lock(void);
void blocks_unlock(void);

/* The rest needs the lock. */

Block *blocks_first(void);

#define FOR_EACH_BLOCK(block) for (Block *block = blocks_first(); (block); (block) = (block)->next)

/* Makes the memory findable. Null if there is no memory for the bookkeeping. */
Block *blocks_add(const BlockMemory *memory);

/* The memory is the caller's to release, afterwards. */
void blocks_remove(Block *block);
