#include "cuda/context.h"

#include "cuda/driver.h"

static CUcontext own;

CUresult context_create(CUdevice device) {
    CUresult error = cu.context_create(&own, 0, device);
    if (error)
        return error;
    /* No kernel runs here, and their stacks are half of a context's GPU memory. */
    cu.context_set_limit(CU_LIMIT_STACK_SIZE, 0);
    CUcontext popped = NULL;
    cu.context_pop(&popped);
    return CUDA_SUCCESS;
}

CUcontext context_own(void) {
    return own;
}

CUcontext context_primary(CUdevice device) {
    unsigned flags = 0;
    int active = 0;
    CUcontext primary = NULL;
    if (cu.primary_state(device, &flags, &active) || !active || cu.primary_retain(&primary, device))
        return NULL;
    cu.primary_release(device);
    return primary;
}
