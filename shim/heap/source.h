/* Where blocks come from and go back to, within the limits. */
#pragma once

#include "shim/blocks/block.h"
#include "shim/kinds/budget.h"
#include "shim/observe/counters.h"

/* A block as `wanted`, whose size is a multiple of the granule; or null and the reason. */
Block *source_take(BlockMemory wanted, Fallback *why);

/* Takes the block out of the block list, whose lock the caller holds. */
BlockMemory source_withdraw(Block *block);

/* No queued work may use it. */
void source_release(const BlockMemory *memory);

/* Page-locks memory that exists already, or undoes that. */
Fallback source_register(Span span, bool read_only, bool limited);
bool source_unregister(Span span);

/* Changes the kind, or the size, that a block is counted as. Needs the block list's lock. */
void source_recount(Block *block, MemoryKind kind, size_t size);

size_t source_held(MemoryKind kind);
size_t source_peak(MemoryKind kind);

/* Whether any memory is held of a kind with this trait. */
bool source_holds(Trait trait);

/* Says once for each reason that memory of `kind` could not be had. */
void source_explain(MemoryKind kind, Fallback why);
