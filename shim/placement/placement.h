/* Sends to the GPU what a launch or an offload region hands to a kernel, and what that points to.
 *
 * Each such address is a name. Most uses of a name only count. It is reviewed at its first use, at
 * growing intervals after that, and whenever the CPU has taken something back. */
#pragma once

#include "shim/placement/moves.h"

/* One launch or construct. Start with the rest zeroed. */
typedef struct Placement {
    Destination destination;
    uintptr_t user; /* tells GPUs apart without a driver call */
    /* Whether an offload runtime has its own copy of what is at `address`. May be null. */
    bool (*has_copy)(const struct Placement *placement, uintptr_t address);
    uintptr_t last_name;
} Placement;

/* Whether a pointer to it in a struct is more likely the host's twin of a device array. Only memory
 * that is paged on demand is doubted, since a wrong doubt costs that little. */
bool placement_doubts(const Allocation *allocation);

/* The kernel is given a pointer into this allocation. */
void placement_use(Placement *placement, const Allocation *allocation);

/* It is given only this part. */
void placement_use_section(Placement *placement, const Allocation *allocation, Span section);

/* It is given this object, or a copy, so only what that points to should move. An empty span is
 * the start of an object of unknown size. */
void placement_follow(Placement *placement, Span holder);
