/* Runs GCC's offloaded regions, each in an address space of its own, as a GPU has. */
#pragma once

#include "tests/standin/streams.h"

/* GCC passes a region one pointer. LLVM passes one that its host version lacks, and then these. */
#define REGION_OF_LLVM "__omp_offloading_"
#define REGION_WORDS 12

bool regions_run(Work *work);
