/* What the self-test does as a program would: its calls go through the hooks. */
#pragma once

#include "cuda/abi.h"

#include <stdbool.h>

void *probe_call(const char *name);

/* Makes the device's primary context current, and loads the kernel there. */
CUresult probe_start(CUdevice device);

/* A kernel adds one to each word. Waits for it. */
CUresult probe_add_one(unsigned *words, unsigned count);

void probe_fill(unsigned *words, unsigned count, unsigned first);
bool probe_counts_from(const unsigned *words, unsigned count, unsigned first);
