/* Learns which of the program's allocation calls are for memory that the driver only copies, or
 * that the program registers. Such memory gains nothing from being paged on demand, and loses the
 * link's full speed, so auto gives those calls host memory from then on. */
#pragma once

#include "shim/blocks/allocation.h"

/* Whether a request is to get host memory. `caller` is a return address. */
bool call_sites_keep_home(const void *caller, size_t size);

void call_sites_note_allocation(const void *caller, const void *start, size_t size, bool kept_home);

/* It is the host's side of a copy, or has been registered. */
void call_sites_note_host_use(const Allocation *allocation);

/* A kernel is given it, or it goes to the GPU for its copies. That ends the learning for its call.
 */
void call_sites_note_gpu_use(const Allocation *allocation);
