/* What the visible GPUs can do. */
#pragma once

#include "cuda/abi.h"

#include <stdbool.h>

#define MOST_DEVICES 64

typedef struct {
    bool managed;          /* has managed memory */
    bool concurrent;       /* the CPU may touch it while a kernel runs */
    bool same_pointer;     /* kernels reach registered memory at its host address */
    bool pageable;         /* kernels reach any host memory: HMM or ATS */
    bool host_page_tables; /* in hardware: ATS */
} Abilities;

CUresult devices_describe(CUdevice device, Abilities *abilities);

/* Whether each of the first `count` can reach the memory of all the others. */
bool devices_are_peers(int count);

/* Counts the devices and finds the abilities that all of them have. */
CUresult devices_survey(int *count, Abilities *common);
