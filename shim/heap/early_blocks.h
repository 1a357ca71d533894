/* Registers, in place, the blocks that were handed out before CUDA started. */
#pragma once

#include "shim/blocks/block.h"

extern HIDDEN atomic_bool early_blocks_exist;

/* Returns once every such block is registered or has been refused. */
void early_blocks_register(void);

/* An unregistered block's pages may be moved or dropped only between these two calls, or the GPU
 * might be given the old ones. Holding off fails, rather than waits, while blocks are being
 * registered. */
bool early_blocks_try_hold_off(void);
void early_blocks_allow(void);
