/* Tries what the shim's safety rests on where the driver pages memory on demand. */
#pragma once

#include "cuda/abi.h"

/* After probe_start. Returns the first that does not hold, or null. */
const char *assumptions_find_broken(CUdevice device);
