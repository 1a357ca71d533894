/* Values that a stream writes, or waits for. As cuda.h says, they cannot be in managed memory. */
#include "shim/launch/stream_value_kernel.h"
#include "tests/standin/kernels.h"
#include "tests/standin/memory.h"

static CUresult operate(Stream *stream, CUstreamBatchMemOpParams operation) {
    const Region *region = memory_find(operation.address);
    if (!region || region->type == MANAGED)
        return CUDA_ERROR_INVALID_VALUE;
    bool writes = operation.type == CU_STREAM_MEM_OP_WRITE_VALUE_32 ||
                  operation.type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    bool wide = operation.type >= CU_STREAM_MEM_OP_WAIT_VALUE_64;
    uint64_t words[] = {operation.address, wide ? operation.value : (uint32_t)operation.value,
                        (writes ? STREAM_VALUE_WRITE : operation.flags) |
                            (wide ? STREAM_VALUE_WIDE : 0)};
    Work work = {kernels_stream_value, {{operation.address, operation.address + 1}}};
    memcpy(work.arguments, words, sizeof words);
    return streams_submit(stream, work);
}

#define VALUE_OPERATION(name, Value, type)                                                         \
    STREAM_API(name, _ptsz, (CUstream stream, CUdeviceptr address, Value value, unsigned flags),   \
               (stream, address, value, flags)) {                                                  \
        return operate(streams_resolve(stream, default_stream),                                    \
                       (CUstreamBatchMemOpParams){type, address, value, flags});                   \
    }

static CUresult operate_each(Stream *stream, const CUstreamBatchMemOpParams *operations,
                             unsigned number) {
    CUresult error = CUDA_SUCCESS;
    for (unsigned i = 0; !error && i < number; i++)
        error = operate(stream, operations[i]);
    return error;
}

#define OPERATIONS(version)                                                                        \
    VALUE_OPERATION(cuStreamWaitValue32##version, uint32_t, CU_STREAM_MEM_OP_WAIT_VALUE_32)        \
    VALUE_OPERATION(cuStreamWaitValue64##version, uint64_t, CU_STREAM_MEM_OP_WAIT_VALUE_64)        \
    VALUE_OPERATION(cuStreamWriteValue32##version, uint32_t, CU_STREAM_MEM_OP_WRITE_VALUE_32)      \
    VALUE_OPERATION(cuStreamWriteValue64##version, uint64_t, CU_STREAM_MEM_OP_WRITE_VALUE_64)      \
    STREAM_API(cuStreamBatchMemOp##version, _ptsz,                                                 \
               (CUstream stream, unsigned number, const CUstreamBatchMemOpParams *operations),     \
               (stream, number, operations)) {                                                     \
        return operate_each(streams_resolve(stream, default_stream), operations, number);          \
    }

OPERATIONS()
OPERATIONS(_v2)
