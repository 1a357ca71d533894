/* Which kind large allocations get. The library and umrun --doctor both decide by this. */
#pragma once

#include "cuda/kinds.h"
#include "shim/driver/gpus.h"

typedef struct {
    MemoryKind kind;
    MemoryKind host_kind; /* for when that cannot be had */
    ErrorText obstacle;   /* if auto has had to take a kind that does not move */
} Choice;

extern HIDDEN Choice chosen;

/* Follows UMSHIM_MEMORY. Returns the name of the kind, or null. */
const char *choice_make(const Gpus *gpus, ErrorText *why_not);
