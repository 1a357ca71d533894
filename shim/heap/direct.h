/* Allocations that have a block to themselves. */
#pragma once

#include "shim/heap/arena.h"

Granted direct_allocate(MemoryKind kind, const Request *request, Fallback *why);

/* Without copying. Returns the new start, or null. */
void *direct_resize(const Allocation *allocation, size_t size);

void direct_free(const Allocation *allocation);
