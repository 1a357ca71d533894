/* Copies and fills. Host pointers are declared as CUdeviceptr, which is passed alike. */
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/batches.h"
#include "shim/hostmem/copies.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/static_copies.h"
#include "shim/observe/profile.h"
#include "shim/placement/copied.h"
#include "shim/process/objects.h"

#define PLAIN default_stream, false, CALLER()
#define ASYNC STREAM_MEANT(stream), true, CALLER()

/* Which side a call declares to be host memory. The other may be an array. */
typedef enum {
    HOST_NEITHER,
    HOST_SOURCE,
    HOST_DESTINATION,
    HOST_EITHER,
    TO_ARRAY,
    FROM_ARRAY = 8
} HostSide;

/* Readies the host's side of a large copy, if `other` is device memory. Returns what copied_place
 * does. */
static bool prepare_operand(CUstream stream, Span host, uintptr_t other) {
    Block *block = block_map_find(host.start);
    if (block_map_find(other) || (block && !kind_is(block->kind, MOVES)) ||
        reach_of(other) != IN_DEVICE_MEMORY)
        return false;
    if (!block)
        static_copies_note(host);
    return block && copied_place(&(Destination){stream}, host);
}

static Linear begin_linear(CUstream stream, bool async, const void *caller, HostSide side,
                           uintptr_t to, uintptr_t from, size_t bytes) {
    static const Route routes[] = {ROUTE_AS_CALLED, ROUTE_UPLOAD, ROUTE_DOWNLOAD, ROUTE_BY_GPU};
    if (UNLIKELY(profile_enabled) && objects_role(caller) == CODE_OFFLOAD && side != HOST_NEITHER)
        profile_offload_copy(side == HOST_SOURCE ? from : to, bytes);
    uint64_t began = clock_now();
    int saved_errno = errno;
    bool placed =
        bytes >= COPIED_LEAST_BYTES && side < TO_ARRAY &&
        ((side & HOST_SOURCE && prepare_operand(stream, (Span){from, from + bytes}, to)) ||
         (side & HOST_DESTINATION && prepare_operand(stream, (Span){to, to + bytes}, from)));
    errno = saved_errno;
    return (Linear){transfer_begin(stream, async, caller),
                    to,
                    from,
                    .remaining = bytes,
                    .direction = {side < TO_ARRAY ? routes[side] : ROUTE_AS_CALLED, placed},
                    .host_source = side & HOST_SOURCE,
                    .to_is_offset = side & TO_ARRAY,
                    .from_is_offset = side & FROM_ARRAY,
                    .began = began};
}

#define LINEAR_BODY(timing, side, piece_arguments)                                                 \
    {                                                                                              \
        Linear piece = begin_linear(timing, side, to, from, bytes);                                \
        while (linear_next(&piece))                                                                \
            piece.transfer.result = original piece_arguments;                                      \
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

LINEAR_COPY(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, HOST_SOURCE | TO_ARRAY,
            (CUarray array, size_t to, CUdeviceptr from, size_t bytes), (array, to, from, bytes),
            (array, piece.to, piece.from, piece.bytes))
LINEAR_COPY(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, HOST_DESTINATION | FROM_ARRAY,
            (CUdeviceptr to, CUarray array, size_t from, size_t bytes), (to, array, from, bytes),
            (piece.to, array, piece.from, piece.bytes))
DRIVER_HOOKS(cuMemcpyDtoA_v2, _ptds, (CUarray array, size_t to, CUdeviceptr from, size_t bytes),
             (array, to, from, bytes))
LINEAR_BODY(PLAIN, TO_ARRAY, (array, piece.to, piece.from, piece.bytes))
DRIVER_HOOKS(cuMemcpyAtoD_v2, _ptds, (CUdeviceptr to, CUarray array, size_t from, size_t bytes),
             (to, array, from, bytes))
LINEAR_BODY(PLAIN, FROM_ARRAY, (piece.to, array, piece.from, piece.bytes))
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

static CUresult copy_3d(Transfer transfer, void *original, const CUDA_MEMCPY3D *whole) {
    Shaped copy = {transfer, issue_3d, original};
    copy.transfer.result = whole ? shaped_copy(&copy, *whole) : issue_3d(&copy, NULL);
    return transfer_finish(&copy.transfer);
}

static CUresult copy_2d(Transfer transfer, void *original, const CUDA_MEMCPY2D *whole) {
    if (!whole)
        return copy_3d(transfer, original, NULL);
    Shaped copy = {transfer, issue_2d, original};
    shaped_copy(&copy, (CUDA_MEMCPY3D){deepen(whole->from), deepen(whole->to), whole->width,
                                       whole->height, 1});
    return transfer_finish(&copy.transfer);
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

/* `passed` are the call's arguments again, taken from `batch` where that may change them. */
#define BATCH_COPY(name, parameters, arguments, kind, description, passed)                         \
    DRIVER_HOOKS(name, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                        \
                 (UNPARENTHESIZE arguments, stream)) {                                             \
        Transfer transfer = transfer_begin(ASYNC);                                                 \
        __auto_type batch = description;                                                           \
        do                                                                                         \
            transfer.result = kind##_prepare(&transfer, &batch)                                    \
                                  ? original(UNPARENTHESIZE passed, stream)                        \
                                  : kind##_copy_apart(&transfer, &batch);                          \
        while (transfer_was_overtaken(&transfer, transfer.result));                                \
        next.free(batch.hinted);                                                                   \
        return transfer_finish(&transfer);                                                         \
    }

#define BATCH_PARAMETERS                                                                           \
    CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,                               \
        CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count
#define BATCH_ARGUMENTS to, from, sizes, count, attributes, firsts, attribute_count
#define BATCH_PASSED to, from, sizes, count, batch.attributes, batch.firsts, batch.attribute_count

BATCH_COPY(cuMemcpyBatchAsync, (BATCH_PARAMETERS, size_t *failed), (BATCH_ARGUMENTS, failed), batch,
           ((Batch){BATCH_ARGUMENTS}), (BATCH_PASSED, failed))
BATCH_COPY(cuMemcpyBatchAsync_v2, (BATCH_PARAMETERS), (BATCH_ARGUMENTS), batch,
           ((Batch){BATCH_ARGUMENTS}), (BATCH_PASSED))
BATCH_COPY(cuMemcpyWithAttributesAsync,
           (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUmemcpyAttributes *attributes),
           (to, from, bytes, attributes), batch,
           ((Batch){&to, &from, &bytes, 1, attributes, &(size_t){0}, 1}),
           (to, from, bytes, batch.attributes))
BATCH_COPY(cuMemcpy3DBatchAsync,
           (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, uint64_t flags),
           (count, copies, failed, flags), batch_3d, ((Batch3D){copies, count}),
           (count, batch.copies, failed, flags))
BATCH_COPY(cuMemcpy3DBatchAsync_v2, (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, uint64_t flags),
           (count, copies, flags), batch_3d, ((Batch3D){copies, count}),
           (count, batch.copies, flags))
BATCH_COPY(cuMemcpy3DWithAttributesAsync, (CUDA_MEMCPY3D_BATCH_OP * copy, uint64_t flags),
           (copy, flags), batch_3d, ((Batch3D){copy, 1}), (batch.copies, flags))

/* As for a copy, the plain forms ignore the stream. */
static CUresult issue_line_fill(const Shaped *fill, const CUDA_MEMCPY3D *part) {
    return ((CUresult(*)(CUdeviceptr, uint32_t, size_t, CUstream))fill->original)(
        part->to.device, fill->value, part->width / fill->element_size, fill->transfer.stream);
}

static CUresult issue_sheet_fill(const Shaped *fill, const CUDA_MEMCPY3D *part) {
    return ((CUresult(*)(CUdeviceptr, size_t, uint32_t, size_t, size_t, CUstream))fill->original)(
        part->to.device, part->to.pitch, fill->value, part->width / fill->element_size,
        part->height, fill->transfer.stream);
}

/* The driver refuses to fill pageable memory, so an async fill has no such meaning to keep. */
static CUresult run_fill(Shaped fill, CUdeviceptr to, size_t pitch, size_t width, size_t height) {
    CUmemcpy3DSide side = {.type = CU_MEMORYTYPE_DEVICE, .device = to, .pitch = pitch};
    shaped_copy(
        &fill,
        (CUDA_MEMCPY3D){{.type = CU_MEMORYTYPE_ARRAY}, side, width * fill.element_size, height, 1});
    return (fill.transfer.async ? transfer_finish_queued : transfer_finish)(&fill.transfer);
}

#define FILL_BODY(timing, issue, shape)                                                            \
    {                                                                                              \
        return run_fill((Shaped){transfer_begin(timing), issue, original, value, sizeof value},    \
                        UNPARENTHESIZE shape);                                                     \
    }

#define FILL(plain, async, parameters, arguments, issue, shape)                                    \
    DRIVER_HOOKS(plain, _ptds, parameters, arguments)                                              \
    FILL_BODY(PLAIN, issue, shape)                                                                 \
    DRIVER_HOOKS(async, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                       \
                 (UNPARENTHESIZE arguments, stream))                                               \
    FILL_BODY(ASYNC, issue, shape)

#define FILLS(bits)                                                                                \
    FILL(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                                             \
         (CUdeviceptr to, uint##bits##_t value, size_t count), (to, value, count),                 \
         issue_line_fill, (to, 0, count, 1))                                                       \
    FILL(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                                         \
         (CUdeviceptr to, size_t pitch, uint##bits##_t value, size_t width, size_t height),        \
         (to, pitch, value, width, height), issue_sheet_fill, (to, pitch, width, height))

FILLS(8)
FILLS(16)
FILLS(32)
