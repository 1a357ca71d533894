/* Reuses offload runtimes' device allocations, which they make and free for every region. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* An idle allocation of the current context that suits `bytes`, or 0. */
CUdeviceptr device_pool_take(size_t bytes);

/* A runtime has been given a new allocation, which the pool may keep when it is freed. */
void device_pool_note(CUdeviceptr pointer, size_t bytes);

/* Returns whether the pool kept it. If not, the caller frees it. */
bool device_pool_keep(CUdeviceptr pointer);

/* Frees all that is idle. Returns whether there was any. */
bool device_pool_drain(void);
