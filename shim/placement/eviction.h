/* Brings memory home because the GPU's is wanted for something else. */
#pragma once

#include "shim/placement/moves.h"

/* These take only granules that are freed, or that no launch has named since the epoch
 * `stale_below`. A working set that does not fit so keeps the part that it has, and never thrashes.
 */
void eviction_make_room(Destination *destination, size_t needed, uint64_t stale_below);
void eviction_from_other_gpus(Destination *destination, Span span, uint64_t stale_below);

/* For an allocation of the program's that has failed. Returns whether it gave any memory back. */
bool eviction_yield(void);

/* After one that has succeeded, for which the driver may have pushed out demand-paged memory. */
void eviction_follow_driver(void);

/* What would make way for one on the current context's GPU. */
size_t eviction_spare_bytes(void);
