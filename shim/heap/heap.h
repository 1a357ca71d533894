/* The heap of large allocations: which requests it takes, and which kind of memory they get.
 * None of these changes errno. */
#pragma once

#include "shim/driver/session.h"
#include "shim/heap/arena.h"
#include "shim/heap/early_blocks.h"
#include "shim/kinds/choice.h"

/* Null means that the request belongs on the normal heap. `caller` is a return address. */
void *heap_allocate(const Request *request, const void *caller);

/* The allocation that starts at `start`, in `block`. Aborts, naming `call`, if there is none. */
Allocation heap_allocation(Block *block, void *start, const char *call);

void heap_free(const Allocation *allocation);

/* Without copying. Returns the new start, or null. */
void *heap_resize(const Allocation *allocation, size_t size);

/* mprotect, but never in the middle of a fork's snapshot, which changes protections itself. */
int heap_protect(Block *block, Span span, int protection);

/* Gives back the idle blocks that no queued work may use; and drops the ordinary pages that no
 * allocation has. Each returns whether there were any. */
bool heap_give_back(const void *caller);
bool heap_purge(void);

/* Takes UMSHIM_RESERVE, once CUDA runs. */
void heap_reserve(void);

/* Makes every live block reachable, before the program's launch or copy. */
static inline void heap_register_early_blocks(void) {
    if (UNLIKELY(early_blocks_exist))
        early_blocks_register();
}

/* The bytes of the live allocations of each kind. */
void heap_live_bytes(size_t bytes[MEMORY_KINDS]);
