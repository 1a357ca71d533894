/* Whether kernels use memory that without the shim they could not, and the waits that follow. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Until this is set no kernel can be writing any. */
extern HIDDEN atomic_bool kernels_use_host;

/* A kernel has been handed memory of the kind through which the host signals to it. */
extern HIDDEN atomic_bool kernels_may_await_host;

static inline void kernel_use_note(atomic_bool *fact) {
    if (!RELAXED_LOAD(fact))
        *fact = true;
}

/* Waits that the program would not have made alone. If a kernel may be awaiting the host, they give
 * up after a second. The first returns whether the stream is done, or will be waited
 * for by the caller with no such risk. */
bool kernel_use_may_wait_for(CUstream stream);
void kernel_use_wait_for_all(void);
