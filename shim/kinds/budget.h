/* The limits on how much memory the heap may take and keep. */
#pragma once

#include "cuda/kinds.h"
#include "shim/observe/counters.h"

/* The most bytes that may be page-locked, and that may be kept idle. */
size_t budget_pin_limit(void);
size_t budget_retain(void);

/* The limit that a kind counts against, and how many more bytes that allows. */
size_t budget_limit(MemoryKind kind);
size_t budget_room(MemoryKind kind);

/* Counts the bytes, or if they are `limited` says which limit they would pass. */
Fallback budget_charge(MemoryKind kind, size_t bytes, bool limited);
void budget_refund(MemoryKind kind, size_t bytes);
