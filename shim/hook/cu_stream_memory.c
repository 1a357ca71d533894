/* Values that a stream writes, or waits for. */
#include "shim/hook/driver_hook.h"
#include "shim/launch/stream_memory.h"

#define VALUE_OPERATION(name, Value, type)                                                         \
    DRIVER_HOOKS(name, _ptsz, (CUstream stream, CUdeviceptr address, Value value, unsigned flags), \
                 (stream, address, value, flags)) {                                                \
        CUstreamBatchMemOpParams operation = {type, address, value, flags};                        \
        Transfer transfer = transfer_begin(STREAM_MEANT(stream), true, CALLER());                  \
        return stream_memory_finish(&transfer,                                                     \
                                    stream_memory_prepare(&transfer, &operation, 1)                \
                                        ? original(stream, address, value, flags)                  \
                                        : stream_memory_stand_in(&operation, transfer.stream));    \
    }

typedef CUresult BatchCall(CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations,
                           unsigned flags);

static CUresult run_batch(Transfer transfer, BatchCall *original, unsigned count,
                          CUstreamBatchMemOpParams *operations, unsigned flags) {
    if (stream_memory_prepare(&transfer, operations, count))
        return stream_memory_finish(&transfer, original(transfer.stream, count, operations, flags));
    CUresult error = CUDA_SUCCESS;
    for (CUstreamBatchMemOpParams *each = operations; !error && each < operations + count; each++)
        error = stream_memory_is_refused(each) ? stream_memory_stand_in(each, transfer.stream)
                                               : original(transfer.stream, 1, each, flags);
    return stream_memory_finish(&transfer, error);
}

#define OPERATIONS(version)                                                                        \
    VALUE_OPERATION(cuStreamWaitValue32##version, uint32_t, CU_STREAM_MEM_OP_WAIT_VALUE_32)        \
    VALUE_OPERATION(cuStreamWaitValue64##version, uint64_t, CU_STREAM_MEM_OP_WAIT_VALUE_64)        \
    VALUE_OPERATION(cuStreamWriteValue32##version, uint32_t, CU_STREAM_MEM_OP_WRITE_VALUE_32)      \
    VALUE_OPERATION(cuStreamWriteValue64##version, uint64_t, CU_STREAM_MEM_OP_WRITE_VALUE_64)      \
    DRIVER_HOOKS(                                                                                  \
        cuStreamBatchMemOp##version, _ptsz,                                                        \
        (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags),   \
        (stream, count, operations, flags)) {                                                      \
        return run_batch(transfer_begin(STREAM_MEANT(stream), true, CALLER()), original, count,    \
                         operations, flags);                                                       \
    }

OPERATIONS()
OPERATIONS(_v2)
