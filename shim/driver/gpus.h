/* Loads the driver, and finds what the GPUs at hand can do. */
#pragma once

#include "cuda/devices.h"
#include "shim/base/options.h"

typedef struct {
    int driver_version; /* 12040 is CUDA 12.4 */
    int count;
    Abilities can; /* what all of them can */
} Gpus;

/* Starts CUDA, but makes no context. */
bool gpus_start(Gpus *gpus, ErrorText *why_not);

/* Where the shim's context belongs. */
CUdevice gpus_own_device(const Gpus *gpus);
