#include "shim/launch/stream_memory.h"

#include "cuda/driver.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/call.h"
#include "shim/driver/contexts.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/launch/stream_value_kernel.h"

static bool waits(const CUstreamBatchMemOpParams *operation) {
    return operation->type == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
           operation->type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
}

/* Of the value; 0 for an operation that has none. */
static size_t width_of(const CUstreamBatchMemOpParams *operation) {
    switch (operation->type) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        return sizeof(uint32_t);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        return sizeof(uint64_t);
    default:
        return 0;
    }
}

bool stream_memory_is_refused(const CUstreamBatchMemOpParams *operation) {
    size_t width = width_of(operation);
    Block *block = width ? block_map_find(operation->address) : NULL;
    return block && kind_is(block->kind, DEMAND_PAGED) && operation->address % width == 0;
}

bool stream_memory_prepare(Transfer *transfer, const CUstreamBatchMemOpParams *operations,
                           size_t count) {
    bool whole = true;
    contexts_note(transfer->stream);
    for (const CUstreamBatchMemOpParams *each = operations; each && each < operations + count;
         each++) {
        if (waits(each))
            kernel_use_note(&kernels_may_await_host);
        transfer_operand(transfer, (Span){each->address, each->address + width_of(each)});
        whole &= !stream_memory_is_refused(each);
    }
    return whole;
}

/* A library belongs to no context, so one serves the whole process. */
static CUresult find_kernel(CUfunction *kernel) {
    static _Atomic(CUfunction) known;
    if ((*kernel = known))
        return CUDA_SUCCESS;
    if (!cu.library_load)
        return CUDA_ERROR_NOT_SUPPORTED;
    void *library = NULL;
    DriverCall call;
    CUresult error = driver_enter(&call, NULL);
    error =
        error ? error : cu.library_load(&library, STREAM_VALUE_PTX, NULL, NULL, 0, NULL, NULL, 0);
    error = error ? error : cu.library_kernel(kernel, library, STREAM_VALUE_KERNEL);
    driver_leave(&call);
    if (!error)
        known = *kernel;
    return error;
}

CUresult stream_memory_stand_in(const CUstreamBatchMemOpParams *operation, CUstream stream) {
    /* A fill needs no code to be loaded, which may wait for the kernels that are running. */
    if (operation->type == CU_STREAM_MEM_OP_WRITE_VALUE_32)
        return cu.fill_async(operation->address, (uint32_t)operation->value, 1, stream);
    CUdeviceptr address = operation->address;
    uint64_t value = operation->value;
    uint64_t how =
        waits(operation) ? operation->flags & CU_STREAM_WAIT_VALUE_NOR : STREAM_VALUE_WRITE;
    if (width_of(operation) == sizeof value)
        how |= STREAM_VALUE_WIDE;
    void *arguments[] = {&address, &value, &how};
    CUfunction kernel = NULL;
    CUresult error = find_kernel(&kernel);
    return error ? error
                 : ON_DRIVER_STACK(cu.launch,
                                   (kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void **)arguments, NULL));
}

CUresult stream_memory_finish(Transfer *transfer, CUresult result) {
    transfer->result = result;
    return transfer_finish_queued(transfer);
}
