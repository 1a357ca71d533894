/* The shim's own context. It owns the heap, so that the program's resets cannot free it. */
#pragma once

#include "cuda/abi.h"

/* Leaves the calling thread's current context as it was. */
CUresult context_create(CUdevice device);

CUcontext context_own(void);

/* The primary context of `device`, or null while it is inactive. */
CUcontext context_primary(CUdevice device);
