/* Whether kernels use memory that without the shim they could not, and the waits that follow. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Until this is set no kernel can be writing any. */
extern HIDDEN atomic_bool kernels_use_host;

/* There has been a host callback, or a kernel has been handed memory of the kind through which the
 * host signals to it. */
extern HIDDEN atomic_bool kernels_may_await_host;

static inline void kernel_use_note(atomic_bool *fact) {
    if (!RELAXED_LOAD(fact))
        *fact = true;
}

/* Waits that the program would not have made alone, for work that may in turn be waiting for it. So
 * they give up: after a second if there is that sign, and otherwise after a minute. */
bool kernel_use_wait_for(CUstream stream);
void kernel_use_wait_for_all(void);
