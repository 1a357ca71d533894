/* Memory that the shim moves itself; shim/migrating has the mechanism. */
#include "shim/base/log.h"
#include "shim/blocks/residency.h"
#include "shim/driver/fence.h"
#include "shim/kinds/operations.h"
#include "shim/migrating/faults.h"
#include "shim/migrating/landing.h"
#include "shim/migrating/mover.h"
#include "shim/migrating/userfault.h"

static bool available(const Gpus *gpus, bool named, ErrorText *why_not) {
    /* A program may then count on the CPU and a running kernel seeing each other's writes. */
    if (gpus->can.pageable && !named)
        return log_blame(why_not, "kernels reach plain malloc memory here");
    if (!fence_can_poll())
        return log_blame(why_not, "the driver is too old; one for CUDA 12.5 would allow it");
    if (!devices_are_peers(gpus->count))
        return log_blame(why_not, "the GPUs cannot reach each other's memory; naming only one in "
                                  "CUDA_VISIBLE_DEVICES would allow it");
    handles_serve(gpus);
    return userfault_available(why_not) && landing_check(why_not);
}

static CUresult obtain(BlockMemory *memory) {
    Extent *extent = NULL;
    CUresult error = faults_start();
    if (error ||
        (error = extent_create(memory->size, memory->carved ? GRANULE : LARGEST_PIECE, &extent)))
        return error;
    if (!residency_add(extent->span)) {
        extent_destroy(extent);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    mover_adopt(extent);
    memory->base = (char *)extent->span.start;
    memory->handle = extent;
    return CUDA_SUCCESS;
}

static CUresult release(const BlockMemory *memory) {
    return mover_destroy(memory->handle);
}

static bool is_at_hand(uintptr_t address) {
    return residency_of(address) == CU_DEVICE_CPU || residency_granule(address)->touched;
}

const KindOperations migrating_operations = {available, obtain, release, .move = mover_move,
                                             is_at_hand};
