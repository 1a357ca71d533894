/* Tells placement what an offload construct hands to the GPU. A launch cannot see that, since the
 * runtime passes its kernel one block of device memory. */
#pragma once

#include "shim/offload/gomp.h"
#include "shim/placement/placement.h"

typedef struct {
    Placement placement;
    const Site *site;
    const Clauses *clauses; /* those that the runtime is given */
} Hints;

Hints hints_begin(const Site *site, const Clauses *clauses);

/* Shared data that enters a region. An empty span stands for a bare pointer. */
void hints_enter(Hints *hints, const Allocation *allocation, Span span);

void hints_update(Hints *hints, const Allocation *allocation, Span span, bool to_device);

/* Whether hints_compute could have anything to do. Needs no runtime call. */
bool hints_are_wanted(void);

/* For a compute construct: the pointers that it passes, and those in the data that it copies. */
void hints_compute(const Site *site, const Clauses *given, const Clauses *kept);
