/* Where blocks come from and go back to, within the limits. */
#pragma once

#include "shim/heap/block.h"
#include "shim/observe/counters.h"

/* A block of `size` bytes, a multiple of the granule, or null and the reason. */
Block *source_take(MemoryKind kind, size_t size, Fallback *why);

/* What is needed to release a block once it has left the registry. */
typedef struct {
    char *base;
    size_t size;
    MemoryKind kind;
    void *driver_pointer;
} Remains;

/* Takes the block out of the registry, whose lock the caller holds. */
Remains source_withdraw(Block *block);

/* No queued work may use it. */
void source_release(const Remains *remains);

/* Page-locks memory that exists already, or undoes that. */
Fallback source_register(Span span, bool read_only);
bool source_unregister(Span span);

/* Changes the kind, or the size, that a block is counted as. Needs the registry's lock. */
void source_recount(Block *block, MemoryKind kind, size_t size);

size_t source_held(MemoryKind kind);
size_t source_peak(MemoryKind kind);

/* How many more bytes the kind's limit allows. */
size_t source_room(MemoryKind kind);

/* Says once for each reason that memory of `kind` could not be had. */
void source_explain(MemoryKind kind, Fallback why);
