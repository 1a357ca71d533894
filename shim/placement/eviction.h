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

/* Before the program asks what is free. The driver pushes demand-paged memory out unseen, so the
 * shim cannot count it as spare, and instead brings home all that no kernel has named. */
void eviction_release_unnamed(void);

/* What eviction_yield could give back on the current context's GPU. */
size_t eviction_spare_bytes(void);
