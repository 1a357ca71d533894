/* Where memory is and what has crossed the link, as the driver has it wherever it can tell. */
#pragma once

#include "tests/harness/cases.h"

/* Waits for the GPU first. */
size_t bytes_on_gpu(const void *start, size_t bytes);

#define CHECK_ON_GPU(start, bytes) CHECK_EQUAL(bytes_on_gpu(start, bytes), bytes)
#define CHECK_AT_HOME(start, bytes) CHECK_EQUAL(bytes_on_gpu(start, bytes), 0)

/* Moved in either direction so far. On hardware these are the shim's own counts. */
size_t bytes_moved(void);

/* Used by kernels without having been sent first; 0 on hardware, which does not tell. */
size_t bytes_missed(void);

/* Runs add_one on all of it, and waits. */
void run_kernel_on(void *words, size_t bytes);

/* An array that the GPU has, whose words count up from `seed`. */
unsigned *counting_on_gpu(size_t bytes, unsigned seed);

/* Asked past the shim, which hides what it has registered. */
bool driver_knows(void *address);
