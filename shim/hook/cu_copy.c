/* Copies and fills. Host pointers are declared as CUdeviceptr, which is passed alike. */
#include "shim/blocks/block_map.h"
#include "shim/driver/contexts.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/copies.h"
#include "shim/hostmem/static_copies.h"
#include "shim/observe/profile.h"
#include "shim/placement/copied.h"
#include "shim/process/objects.h"

#define PLAIN default_stream, false
#define ASYNC STREAM_MEANT(stream), true

/* Which side a call declares to be host memory. */
typedef enum { HOST_NEITHER, HOST_SOURCE, HOST_DESTINATION, HOST_EITHER } HostSide;

/* Readies the host's side of a large copy, if `other` is device memory. Returns whether the driver
 * must be told which parts of it are on the GPU. */
static bool prepare_operand(CUstream stream, Span host, uintptr_t other) {
    Block *block = block_map_find(host.start);
    if (block_map_find(other) || (block && !kind_is(block->kind, MOVES)) ||
        reach_of(other) != IN_DEVICE_MEMORY)
        return false;
    if (!block)
        static_copies_note(host);
    return block && copied_place(&(Destination){stream}, host) &&
           kind_is(block->kind, DEMAND_PAGED);
}

static Linear begin_linear(CUstream stream, bool async, HostSide side, uintptr_t to, uintptr_t from,
                           size_t bytes, const void *caller) {
    if (UNLIKELY(profile_enabled) && objects_role(caller) == CODE_OFFLOAD && side != HOST_NEITHER)
        profile_offload_copy(side == HOST_SOURCE ? from : to, bytes);
    uint64_t began = clock_now();
    int saved_errno = errno;
    bool partly_on_gpu =
        bytes >= COPIED_LEAST_BYTES &&
        ((side & HOST_SOURCE && prepare_operand(stream, (Span){from, from + bytes}, to)) ||
         (side & HOST_DESTINATION && prepare_operand(stream, (Span){to, to + bytes}, from)));
    errno = saved_errno;
    return (Linear){transfer_begin(stream, async),
                    to,
                    from,
                    .remaining = bytes,
                    .host_source = side & HOST_SOURCE,
                    .partly_on_gpu = partly_on_gpu,
                    .began = began};
}

#define LINEAR_BODY(timing, side, piece_arguments)                                                 \
    {                                                                                              \
        Linear piece = begin_linear(timing, side, to, from, bytes, CALLER());                      \
        while (linear_next(&piece))                                                                \
            piece.transfer.result =                                                                \
                piece.on_gpu ? linear_copy_on_gpu(&piece) : original piece_arguments;              \
        return linear_finish(&piece);                                                              \
    }

/* A copy's four forms: plain and async, each for both default streams. */
#define LINEAR_COPY(plain, async, side, parameters, arguments, piece_arguments)                    \
    DRIVER_HOOKS(plain, _ptds, parameters, arguments)                                              \
    LINEAR_BODY(PLAIN, side, piece_arguments)                                                      \
    DRIVER_HOOKS(async, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                       \
                 (UNPARENTHESIZE arguments, stream))                                               \
    LINEAR_BODY(ASYNC, side, (UNPARENTHESIZE piece_arguments, stream))

#define POINTER_COPY(plain, async, side)                                                           \
    LINEAR_COPY(plain, async, side, (CUdeviceptr to, CUdeviceptr from, size_t bytes),              \
                (to, from, bytes), (piece.to, piece.from, piece.bytes))

POINTER_COPY(cuMemcpy, cuMemcpyAsync, HOST_EITHER)
POINTER_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, HOST_SOURCE)
POINTER_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, HOST_DESTINATION)
POINTER_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, HOST_NEITHER)

LINEAR_COPY(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, HOST_SOURCE,
            (CUarray array, size_t to, CUdeviceptr from, size_t bytes), (array, to, from, bytes),
            (array, piece.to, piece.from, piece.bytes))
LINEAR_COPY(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, HOST_DESTINATION,
            (CUdeviceptr to, CUarray array, size_t from, size_t bytes), (to, array, from, bytes),
            (piece.to, array, piece.from, piece.bytes))
LINEAR_COPY(cuMemcpyPeer, cuMemcpyPeerAsync, HOST_NEITHER,
            (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
             size_t bytes),
            (to, to_context, from, from_context, bytes),
            (piece.to, to_context, piece.from, from_context, piece.bytes))

static CUmemcpy3DSide deepen(CUmemcpy2DSide side) {
    return (CUmemcpy3DSide){.x = side.x,
                            .y = side.y,
                            .type = side.type,
                            .host = side.host,
                            .device = side.device,
                            .array = side.array,
                            .pitch = side.pitch};
}

static CUmemcpy2DSide flatten(CUmemcpy3DSide side) {
    return (CUmemcpy2DSide){side.x,      side.y,     side.type, side.host,
                            side.device, side.array, side.pitch};
}

/* The plain forms ignore the stream that they are passed. */
typedef CUresult ShapedCall(const void *description, CUstream stream);

static CUresult issue_3d(const Shaped *copy, const CUDA_MEMCPY3D *part) {
    return ((ShapedCall *)copy->original)(part, copy->transfer.stream);
}

static CUresult issue_2d(const Shaped *copy, const CUDA_MEMCPY3D *part) {
    CUDA_MEMCPY2D flat = {flatten(part->from), flatten(part->to), part->width, part->height};
    return ((ShapedCall *)copy->original)(&flat, copy->transfer.stream);
}

static CUresult copy_3d(Transfer transfer, void *original, const CUDA_MEMCPY3D *copy) {
    return shaped_copy(&(Shaped){transfer, issue_3d, original}, copy);
}

static CUresult copy_2d(Transfer transfer, void *original, const CUDA_MEMCPY2D *copy) {
    if (!copy)
        return copy_3d(transfer, original, NULL);
    CUDA_MEMCPY3D deep = {deepen(copy->from), deepen(copy->to), copy->width, copy->height, 1};
    return shaped_copy(&(Shaped){transfer, issue_2d, original}, &deep);
}

#define SHAPED_COPY(plain, async, Description, function)                                           \
    DRIVER_HOOKS(plain, _ptds, (const Description *copy), (copy)) {                                \
        return function(transfer_begin(PLAIN), original, copy);                                    \
    }                                                                                              \
    DRIVER_HOOKS(async, _ptsz, (const Description *copy, CUstream stream), (copy, stream)) {       \
        return function(transfer_begin(ASYNC), original, copy);                                    \
    }

SHAPED_COPY(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, CUDA_MEMCPY2D, copy_2d)
SHAPED_COPY(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, CUDA_MEMCPY3D, copy_3d)
SHAPED_COPY(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, CUDA_MEMCPY3D, copy_3d)

DRIVER_HOOKS(cuMemcpy2DUnaligned_v2, _ptds, (const CUDA_MEMCPY2D *copy), (copy)) {
    return copy_2d(transfer_begin(PLAIN), original, copy);
}

static void note_batch(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                       const size_t *sizes, size_t count) {
    for (size_t i = 0; to && from && sizes && i < count; i++) {
        transfer_whole_operand(transfer, (Span){to[i], to[i] + sizes[i]});
        transfer_whole_operand(transfer, (Span){from[i], from[i] + sizes[i]});
    }
}

/* With an array on the other side these count elements, not bytes, so the span is a least one. */
static void note_3d_batch(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count) {
    for (size_t i = 0; copies && i < 2 * count; i++) {
        const CUDA_MEMCPY3D_BATCH_OP *copy = &copies[i / 2];
        const CUmemcpy3DOperand *side = i % 2 ? &copy->to : &copy->from;
        size_t extent = shaped_extent(copy->width, copy->height, copy->depth,
                                      size_max(side->row_length, copy->width),
                                      size_max(side->layer_height, copy->height));
        if (side->type == CU_MEMCPY_OPERAND_TYPE_POINTER)
            transfer_whole_operand(transfer, (Span){side->pointer, side->pointer + extent});
    }
}

#define BATCH_COPY(name, parameters, arguments, note, note_arguments)                              \
    DRIVER_HOOKS(name, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                        \
                 (UNPARENTHESIZE arguments, stream)) {                                             \
        Transfer transfer = transfer_begin(ASYNC);                                                 \
        note(&transfer, UNPARENTHESIZE note_arguments);                                            \
        transfer.result = original(UNPARENTHESIZE arguments, stream);                              \
        return transfer_finish(&transfer);                                                         \
    }

#define BATCH_PARAMETERS                                                                           \
    CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,                               \
        CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count

BATCH_COPY(cuMemcpyBatchAsync, (BATCH_PARAMETERS, size_t *failed),
           (to, from, sizes, count, attributes, firsts, attribute_count, failed), note_batch,
           (to, from, sizes, count))
BATCH_COPY(cuMemcpyBatchAsync_v2, (BATCH_PARAMETERS),
           (to, from, sizes, count, attributes, firsts, attribute_count), note_batch,
           (to, from, sizes, count))
BATCH_COPY(cuMemcpy3DBatchAsync,
           (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, uint64_t flags),
           (count, copies, failed, flags), note_3d_batch, (copies, count))
BATCH_COPY(cuMemcpy3DBatchAsync_v2, (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, uint64_t flags),
           (count, copies, flags), note_3d_batch, (copies, count))

/* The driver refuses to fill pageable memory, so an async fill has no such meaning to keep. */
#define FILL(plain, async, parameters, arguments, bytes)                                           \
    DRIVER_HOOKS(plain, _ptds, parameters, arguments) {                                            \
        Transfer transfer = transfer_begin(PLAIN);                                                 \
        transfer_whole_operand(&transfer, (Span){to, to + (bytes)});                               \
        transfer.result = original arguments;                                                      \
        return transfer_finish(&transfer);                                                         \
    }                                                                                              \
    DRIVER_HOOKS(async, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                       \
                 (UNPARENTHESIZE arguments, stream)) {                                             \
        Transfer transfer = transfer_begin(ASYNC);                                                 \
        transfer_whole_operand(&transfer, (Span){to, to + (bytes)});                               \
        contexts_note(transfer.stream);                                                            \
        transfer.must_wait = false;                                                                \
        transfer.result = original(UNPARENTHESIZE arguments, stream);                              \
        return transfer_finish(&transfer);                                                         \
    }

#define FILLS(bits)                                                                                \
    FILL(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                                             \
         (CUdeviceptr to, uint##bits##_t value, size_t count), (to, value, count),                 \
         count * sizeof value)                                                                     \
    FILL(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                                         \
         (CUdeviceptr to, size_t pitch, uint##bits##_t value, size_t width, size_t height),        \
         (to, pitch, value, width, height),                                                        \
         shaped_extent(width * sizeof value, height, 1, pitch, 0))

FILLS(8)
FILLS(16)
FILLS(32)
