/* Registers, in place, the blocks that were handed out before CUDA started. */
#pragma once

#include "shim/heap/block.h"

extern HIDDEN atomic_bool adoption_due;

/* Returns once every such block is registered or has been refused. */
void adoption_run(void);

/* An unregistered block's pages may be moved or dropped only between these two calls, or the GPU
 * might be given the old ones. Holding off fails, rather than waits, while adoption runs. */
bool adoption_try_hold_off(void);
void adoption_allow(void);

void adoption_after_fork(void);
