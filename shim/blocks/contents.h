/* Which granules of demand-paged memory are blank: nothing has ever used them. A touch makes such
 * memory resident for as long as its block lasts, so whoever would only read or clear it asks here.
 *
 * The page table shows what the CPU has used. What a GPU has used is known only from the shim's own
 * notes, and so only until the first launch: a kernel may find an address anywhere. */
#pragma once

#include "shim/blocks/block.h"

extern HIDDEN atomic_bool contents_untracked;

/* From now on a GPU may write anywhere. */
static inline void contents_lose_track(void) {
    if (!RELAXED_LOAD(&contents_untracked))
        contents_untracked = true;
}

/* The driver is given this part of such a block, to copy, fill or move. */
void contents_note(Span span);

/* Notes what the CPU has used of each such block. Returns how many bytes nothing is known to have
 * used. Needs the block list's lock. */
size_t contents_survey(void);

/* As of the last survey. Any block may be asked about. */
bool contents_is_blank(const Block *block, uintptr_t address);

/* Whether clearing `span` would make most of it resident for the first time. */
bool contents_mostly_unused(const Block *block, Span span);

/* memset and memcpy, which leave blank granules alone. `span` is in `block`. */
void contents_clear(Block *block, Span span);
void contents_copy(char *to, Block *block, Span span);
