/* Which kind large allocations get. The library and umrun --doctor both decide by this. */
#pragma once

#include "cuda/kinds.h"
#include "shim/driver/gpus.h"

typedef struct {
    MemoryKind kind;
    MemoryKind host_kind; /* for when that cannot be had, or is not safe */
    ErrorText obstacle;   /* if auto has had to take a kind that does not move */
    bool automatic;       /* UMSHIM_MEMORY names no kind */
    bool has_rdma;        /* the machine has such a device */
} Choice;

extern HIDDEN Choice chosen;

/* Follows UMSHIM_MEMORY, for the program of the session's start rule. Returns the name of the kind,
 * or null. */
const char *choice_make(const Gpus *gpus, ErrorText *why_not);

/* Whether a library may be handing memory to an RDMA device. One may be loaded at any time. */
bool choice_meets_rdma(void);

/* Whether the GPUs use ordinary memory as it is, so that the shim registers and moves nothing. */
static inline bool choice_leaves_alone(void) {
    return chosen.automatic && !kind_is(chosen.kind, GPU_VISIBLE);
}
