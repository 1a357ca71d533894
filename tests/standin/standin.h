/* What tests can ask of the stand-in driver. Look these up with dlsym.
 *
 * The stand-in's variables, all optional:
 *   STANDIN_DEVICES=N          GPUs (1)
 *   STANDIN_GPU_MIB=N          memory of each (4096)
 *   STANDIN_NO_MANAGED, STANDIN_NO_CONCURRENT, STANDIN_NO_SAME_POINTER, STANDIN_PAGEABLE,
 *   STANDIN_HOST_PAGE_TABLES   each a bit mask of the GPUs that differ
 *   STANDIN_RECYCLES=1         managed memory is carved from one used range, and so is dirty
 *   STANDIN_DIRTY=1            even a new range is, which the real driver's source rules out
 *   STANDIN_STAGES_MANAGED=1   a copy that names managed memory as the host's waits for its stream
 *   STANDIN_NO_COMPILER=1      the shim's own kernel cannot be loaded
 *   STANDIN_NO_PEERS=1         no GPU reaches another's memory
 *   STANDIN_NO_HOST_HANDLES=1  cuMemCreate refuses host memory
 *   STANDIN_IGNORE_WANTED_ADDRESS=1  cuMemAddressReserve always gives a low address
 *   STANDIN_UNMAP_TAKES_CPU_SIDE=1   cuMemUnmap always unmaps for the CPU too
 *   STANDIN_LINK_MICROSECONDS=N, STANDIN_REMOTE_MICROSECONDS=N
 *                              the time of a MiB moved over the link, or read there by a kernel
 *   STANDIN_INIT_ERROR=N       what cuInit returns
 *   STANDIN_FAIL_CALL=N        the Nth call that comes from the shim fails
 *   STANDIN_FAIL_TIMES=N       and does so this many times in a row (1)
 *   STANDIN_FAIL_NAME=NAME     so does each such call whose name starts so
 *   STANDIN_FAIL_ERROR=N       with this error (2)
 *   STANDIN_LOG=FILE           gets a line when a process calls cuInit or makes a context */
#pragma once

#include "cuda/abi.h"

#include <stdbool.h>

/* Calls of that function, or "all" calls; or one of these:
 *   "up bytes", "down bytes"   moved or copied over the link
 *   "paged bytes"              of managed memory that a GPU took by faulting on it
 *   "remote bytes"             of host memory that kernels used where it is
 *   "copied bytes", "device bytes"   copied to or from cuMemAlloc memory, and taken as such
 *   "handle bytes"             in the handles that exist now */
size_t standin_count(const char *name);

/* How much of the range is in that GPU's memory now. */
size_t standin_bytes_on(const void *start, size_t bytes, CUdevice device);

/* How much of a range of managed memory has any advice. */
size_t standin_advised_bytes(const void *start, size_t bytes);

/* Where cuMemSetAccess last mapped a handle for the CPU. */
uintptr_t standin_landing(void);

typedef struct {
    uintptr_t start;
    size_t bytes;
    CUdevice device;
    CUstream stream;
    int version;
} StandinPrefetch;

/* Null past the last. */
const StandinPrefetch *standin_prefetch(size_t index);

/* Does as STANDIN_FAIL_NAME does, until it is called with null. */
void standin_fail(const char *name);

/* While it is held, queued work does not run, and to wait for it is a hang. */
void standin_hold(bool held);

/* The contexts that exist on `device`. */
int standin_contexts(CUdevice device);
