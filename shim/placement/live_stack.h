/* Keeps coroutines' stacks on the host. A thread that faulted on its stack inside the driver would
 * hold locks that the pager needs in order to answer. */
#pragma once

#include "shim/blocks/block_map.h"

void live_stack_keep_in(Block *block, uintptr_t address);

static inline void live_stack_keep(uintptr_t address) {
    Block *block = block_map_find(address);
    if (UNLIKELY(block))
        live_stack_keep_in(block, address);
}

/* For a switch that the shim has not seen. */
static inline void live_stack_keep_own(void) {
    live_stack_keep((uintptr_t)__builtin_frame_address(0));
}
