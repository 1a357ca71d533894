/* What tests can ask of the stand-in driver. Look these up with dlsym.
 *
 * The stand-in's variables, all optional:
 *   STANDIN_DEVICES=N          GPUs (1)
 *   STANDIN_GPU_MIB=N          memory of each (4096)
 *   STANDIN_NO_MANAGED, STANDIN_NO_CONCURRENT, STANDIN_NO_SAME_POINTER, STANDIN_PAGEABLE
 *                              each a bit mask of the GPUs that differ
 *   STANDIN_INIT_ERROR=N       what cuInit returns
 *   STANDIN_FAIL_CALL=N        the Nth call that comes from the shim fails
 *   STANDIN_FAIL_NAME=NAME     so does each such call whose name starts so
 *   STANDIN_FAIL_ERROR=N       with this error (2)
 *   STANDIN_LOG=FILE           gets a line when a process calls cuInit or makes a context */
#pragma once

#include "cuda/abi.h"

#include <stdbool.h>

/* Calls of that function; also "all", "copied bytes" and "device bytes". */
size_t standin_count(const char *name);

typedef struct {
    uintptr_t start;
    size_t bytes;
    CUdevice device;
    CUstream stream;
    int version;
} StandinPrefetch;

/* Null past the last. */
const StandinPrefetch *standin_prefetch(size_t index);

/* While it is held, queued work does not run, and to wait for it is a hang. */
void standin_hold(bool held);

/* The contexts that exist on `device`. */
int standin_contexts(CUdevice device);
