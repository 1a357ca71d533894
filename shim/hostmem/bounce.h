/* The driver stages a small async upload of pageable memory at once, and does not wait for the
 * stream's earlier work, which may itself be waiting for the host. To get the same for the shim's
 * memory, the driver is handed a pageable copy. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

/* Room for an upload of `bytes` from memory that the driver knows, or null if it is better made
 * directly, and waited for. `kernels_may_write` is about the source. */
void *bounce_take(size_t bytes, CUstream stream, bool kernels_may_write);

/* Once the driver's call has returned. Null is ignored. */
void bounce_return(void *buffer);
