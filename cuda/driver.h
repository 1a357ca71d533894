/* The CUDA driver, loaded at run time. */
#pragma once

#include "cuda/abi.h"

#define DRIVER_LIBRARY "libcuda.so.1"

typedef struct {
#define CALL(member, symbol, need, parameters) CUresult(*member) parameters;
#include "cuda/calls.def"

#include <stdbool.h>
#undef CALL
} Driver;

/* These are the driver's own functions: calling one never passes through a hook. */
extern Driver cu;

/* Fills `cu` from the open library through `lookup`, a dlsym that is not hooked. Returns null, or
 * why it could not. */
const char *driver_load(void *library, void *(*lookup)(void *handle, const char *name));

const char *driver_error_name(CUresult error);

/* Whether every later call in the process fails too, as after a kernel's fault. */
bool driver_error_lasts(CUresult error);
