/* Idle blocks, kept for reuse within UMSHIM_RETAIN. */
#pragma once

#include "shim/heap/source.h"

typedef struct {
    MemoryKind kind;
    size_t used;  /* the bytes that will be used */
    size_t fresh; /* the size of a new block, if one is needed */
    size_t most;  /* the largest idle block that will do */
    bool carved;  /* for a chunk */
    bool zeroed;  /* its user will clear what is dirty */
} BlockRequest;

/* An idle block, else a new one, else null and the reason. */
Block *pool_take(const BlockRequest *order, Fallback *why);

void pool_give(Block *block);

/* Changes how much of a block is in use. Needs the block list's lock. */
void pool_use(Block *block, size_t used, size_t size);

/* Gives back idle blocks, oldest first, until at most `keep` bytes are retained. Returns false if
 * it had to stop, since the GPU may still use them or the driver cannot be called here. */
bool pool_trim(size_t keep);

/* Drops the ordinary pages of idle blocks, and of the unused ends of others. */
void pool_purge(void);

/* Set while more than UMSHIM_RETAIN is kept. Then call pool_settle now and again. */
extern HIDDEN atomic_bool pool_overdue;
void pool_settle(void);

size_t pool_idle_bytes(void);

/* In a forked child, which has not inherited the driver's blocks. Needs the block list's lock. */
void pool_forget_driver_blocks(void);
