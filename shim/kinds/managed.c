/* Managed memory, which the driver moves. */
#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/kinds/operations.h"

static bool available(const Gpus *gpus, bool named, ErrorText *why_not) {
    (void)named;
    if (!UMSHIM_MANAGED)
        return log_blame(why_not, "this build has no managed memory");
    if (!gpus->can.managed)
        return log_blame(why_not, "a GPU lacks managed memory");
    return gpus->can.concurrent || log_blame(why_not, "a GPU lacks concurrent managed access");
}

static CUresult obtain(BlockMemory *memory) {
    CUdeviceptr address = 0;
    CUresult error = CUDA_ERROR_NOT_SUPPORTED;
#if UMSHIM_MANAGED
    error = cu.managed_allocate(&address, memory->size + GRANULE, CU_MEM_ATTACH_GLOBAL);
#endif
    memory->handle = (void *)address;
    memory->base = (char *)align_up(address, GRANULE);
    return error;
}

static CUresult release(const BlockMemory *memory) {
    return cu.device_free((CUdeviceptr)memory->handle);
}

/* The driver promises no alignment, hence the granule to spare. */
const KindOperations managed_operations = {available, obtain, release, GRANULE};
