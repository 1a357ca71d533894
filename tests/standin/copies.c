/* Copies and fills. Only pageable memory is dealt with before the call returns; even a plain copy
 * of managed or mapped memory is deferred, since nothing says that it is not. */
#include "tests/standin/memory.h"
#include "tests/standin/streams.h"

#include <stdlib.h>

/* From this size the real driver's upload of pageable memory waits for the stream. */
#define STAGING_BYTES (4 * MIB)

static char *origin(const CUmemcpy3DSide *side) {
    char *base = side->type == CU_MEMORYTYPE_HOST ? side->host : (char *)side->device;
    return base + (side->z * side->height + side->y) * side->pitch + side->x;
}

static Span extent(const CUDA_MEMCPY3D *copy, const CUmemcpy3DSide *side) {
    return span_of(origin(side),
                   ((copy->depth - 1) * side->height + copy->height - 1) * side->pitch +
                       copy->width);
}

/* Managed memory that a call declares to be the host's is read by the CPU, and otherwise by a GPU.
 */
static View operand(const Work *work, int type, const char *start, size_t bytes) {
    const Region *region = memory_find((uintptr_t)start);
    if (region &&
        (region->type == MAPPED || (region->type == MANAGED && type != CU_MEMORYTYPE_HOST))) {
        View view = memory_view(span_of(start, bytes), work->stream->context->device);
        if (!view.bytes)
            misuse("a copy met %p, which is not mapped for its GPU", (const void *)start);
        return view;
    }
    return (View){(char *)(uintptr_t)start, bytes, region ? region->location : CU_DEVICE_CPU};
}

static void copy_row(const Work *work, const char *to, const char *from, size_t bytes) {
    while (bytes) {
        View source = operand(work, work->copy.from.type, from, bytes);
        View target = operand(work, work->copy.to.type, to, source.size);
        memmove(target.bytes, source.bytes, target.size);
        count_transfer(source.location, target.location, target.size);
        to += target.size;
        from += target.size;
        bytes -= target.size;
    }
}

static bool run_copy(Work *work) {
    const CUDA_MEMCPY3D *copy = &work->copy;
    for (size_t z = 0; z < copy->depth; z++)
        for (size_t y = 0; y < copy->height; y++)
            copy_row(work, origin(&copy->to) + (z * copy->to.height + y) * copy->to.pitch,
                     origin(&copy->from) + (z * copy->from.height + y) * copy->from.pitch,
                     copy->width);
    free(work->data);
    return true;
}

/* A range may run through handles that are mapped side by side, but out of nothing else. */
static bool is_within(const Region *region, uintptr_t end) {
    while (region && region->type == MAPPED && end > region->span.end)
        region = memory_find(region->span.end);
    return region && end <= region->span.end;
}

/* Sets `*type` to -1 for pageable memory. */
static CUresult classify(const CUDA_MEMCPY3D *copy, const CUmemcpy3DSide *side, int *type) {
    Span span = extent(copy, side);
    const Region *region = memory_find(span.start);
    memory_check_fresh(region, span.start);
    *type = region ? (int)region->type : -1;
    bool valid = region ? is_within(region, span.end) : side->type != CU_MEMORYTYPE_DEVICE;
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult transfer(CUDA_MEMCPY3D copy, Stream *stream, bool async) {
    int to = 0;
    int from = 0;
    if (!copy.width || !copy.height || !copy.depth)
        return CUDA_SUCCESS;
    if (classify(&copy, &copy.to, &to) || classify(&copy, &copy.from, &from))
        return CUDA_ERROR_INVALID_VALUE;
    if (to == DEVICE || from == DEVICE)
        count("copied bytes", copy.width * copy.height * copy.depth);
    Work work = {run_copy, {extent(&copy, &copy.to), extent(&copy, &copy.from)}, .copy = copy};
    size_t source_bytes = span_size(work.uses[1]);
    bool staged =
        async && from < 0 && to == DEVICE && source_bytes < STAGING_BYTES && !stream->capture;
    if (staged) {
        work.data = memcpy(malloc(source_bytes), origin(&copy.from), source_bytes);
        work.copy.from = (CUmemcpy3DSide){.type = CU_MEMORYTYPE_HOST,
                                          .host = work.data,
                                          .pitch = copy.from.pitch,
                                          .height = copy.from.height};
        work.uses[1] = (Span){0};
    }
    bool managed = to == MANAGED || from == MANAGED || to == MAPPED || from == MAPPED;
    bool as_pageable =
        setting("STAGES_MANAGED", 0) && ((to == MANAGED && copy.to.type == CU_MEMORYTYPE_HOST) ||
                                         (from == MANAGED && copy.from.type == CU_MEMORYTYPE_HOST));
    bool waits =
        to < 0 || from < 0 || as_pageable ||
        (!managed && (async ? to != DEVICE && from != DEVICE : to != DEVICE || from != DEVICE));
    CUresult error = streams_submit(stream, work);
    return error || staged || !waits || stream->capture ? error : streams_finish(stream);
}

API(cuGraphMemcpyNodeSetParams, (Work * node, const CUDA_MEMCPY3D *copy)) {
    node->run = run_copy;
    node->copy = *copy;
    node->uses[0] = extent(copy, &copy->to);
    node->uses[1] = extent(copy, &copy->from);
    return CUDA_SUCCESS;
}

static CUDA_MEMCPY3D line(int to_type, uintptr_t to, int from_type, uintptr_t from, size_t bytes) {
    return (CUDA_MEMCPY3D){{.type = from_type, .host = (void *)from, .device = from},
                           {.type = to_type, .host = (void *)to, .device = to},
                           bytes,
                           1,
                           1};
}

static CUDA_MEMCPY3D sheet(const CUDA_MEMCPY2D *flat) {
    CUDA_MEMCPY3D copy = {.width = flat->width, .height = flat->height, .depth = 1};
    for (int i = 0; i < 2; i++) {
        const CUmemcpy2DSide *side = i ? &flat->to : &flat->from;
        *(i ? &copy.to : &copy.from) = (CUmemcpy3DSide){.x = side->x,
                                                        .y = side->y,
                                                        .type = side->type,
                                                        .host = side->host,
                                                        .device = side->device,
                                                        .pitch = side->pitch};
    }
    return copy;
}

#define COPIES(plain, async, parameters, arguments, description)                                   \
    STREAM_API(plain, _ptds, parameters, arguments) {                                              \
        return transfer(description, streams_resolve(NULL, default_stream), false);                \
    }                                                                                              \
    STREAM_API(async, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                         \
               (UNPARENTHESIZE arguments, stream)) {                                               \
        return transfer(description, streams_resolve(stream, default_stream), true);               \
    }

#define LINES(plain, async, to_type, from_type)                                                    \
    COPIES(plain, async, (uintptr_t to, uintptr_t from, size_t bytes), (to, from, bytes),          \
           line(CU_MEMORYTYPE_##to_type, to, CU_MEMORYTYPE_##from_type, from, bytes))

LINES(cuMemcpy, cuMemcpyAsync, UNIFIED, UNIFIED)
LINES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, DEVICE, HOST)
LINES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, HOST, DEVICE)
LINES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, DEVICE, DEVICE)
COPIES(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *copy), (copy), sheet(copy))
COPIES(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const CUDA_MEMCPY3D *copy), (copy), *copy)
COPIES(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const CUDA_MEMCPY3D *copy), (copy), *copy)
COPIES(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2,
       (uintptr_t array, size_t to, uintptr_t from, size_t bytes), (array, to, from, bytes),
       line(CU_MEMORYTYPE_DEVICE, array + to, CU_MEMORYTYPE_HOST, from, bytes))
COPIES(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2,
       (uintptr_t to, uintptr_t array, size_t from, size_t bytes), (to, array, from, bytes),
       line(CU_MEMORYTYPE_HOST, to, CU_MEMORYTYPE_DEVICE, array + from, bytes))
COPIES(cuMemcpyPeer, cuMemcpyPeerAsync,
       (uintptr_t to, CUcontext to_context, uintptr_t from, CUcontext from_context, size_t bytes),
       (to, to_context, from, from_context, bytes),
       line(CU_MEMORYTYPE_UNIFIED, to_context ? to : 0, CU_MEMORYTYPE_UNIFIED,
            from_context ? from : 0, bytes))

STREAM_API(cuMemcpyDtoA_v2, _ptds, (uintptr_t array, size_t to, uintptr_t from, size_t bytes),
           (array, to, from, bytes)) {
    return cuMemcpyDtoD_v2_body(array + to, from, bytes, default_stream);
}

STREAM_API(cuMemcpyAtoD_v2, _ptds, (uintptr_t to, uintptr_t array, size_t from, size_t bytes),
           (to, array, from, bytes)) {
    return cuMemcpyDtoD_v2_body(to, array + from, bytes, default_stream);
}

STREAM_API(cuMemcpy2DUnaligned_v2, _ptds, (const CUDA_MEMCPY2D *copy), (copy)) {
    return transfer(sheet(copy), streams_resolve(NULL, default_stream), false);
}

#if STANDIN_VERSION >= 13000
static int type_by(CUmemLocation hint) {
    return hint.type == CU_MEM_LOCATION_TYPE_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_UNIFIED;
}

static CUresult transfer_with(uintptr_t to, uintptr_t from, size_t bytes,
                              CUmemcpyAttributes attributes, Stream *stream) {
    CUresult error =
        transfer(line(type_by(attributes.to_hint), to, type_by(attributes.from_hint), from, bytes),
                 stream, true);
    return error || attributes.access_order != CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL
               ? error
               : streams_finish(stream);
}

STREAM_API(cuMemcpyBatchAsync_v2, _ptsz,
           (const uintptr_t *to, const uintptr_t *from, const size_t *sizes, size_t number,
            const CUmemcpyAttributes *attributes, const size_t *firsts, size_t attribute_count,
            CUstream stream),
           (to, from, sizes, number, attributes, firsts, attribute_count, stream)) {
    CUresult error =
        attributes && firsts && attribute_count && stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0, set = 0; !error && i < number; i++) {
        set += set + 1 < attribute_count && firsts[set + 1] == i;
        error = transfer_with(to[i], from[i], sizes[i], attributes[set],
                              streams_resolve(stream, default_stream));
    }
    return error;
}

STREAM_API(cuMemcpy3DBatchAsync_v2, _ptsz,
           (size_t number, const CUDA_MEMCPY3D_BATCH_OP *copies, uint64_t flags, CUstream stream),
           (number, copies, flags, stream)) {
    CUresult error = flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    for (const CUDA_MEMCPY3D_BATCH_OP *copy = copies; !error && copy < copies + number; copy++)
        error = transfer_with(
            copy->to.pointer, copy->from.pointer, copy->width * copy->height * copy->depth,
            (CUmemcpyAttributes){copy->access_order, copy->from.hint, copy->to.hint},
            streams_resolve(stream, default_stream));
    return error;
}

STREAM_API(cuMemcpyBatchAsync, _ptsz,
           (const uintptr_t *to, const uintptr_t *from, const size_t *sizes, size_t number,
            const CUmemcpyAttributes *attributes, const size_t *firsts, size_t attribute_count,
            const size_t *failed, CUstream stream),
           (to, from, sizes, number, attributes, firsts, attribute_count, failed, stream)) {
    (void)failed;
    return cuMemcpyBatchAsync_v2_body(to, from, sizes, number, attributes, firsts, attribute_count,
                                      stream, default_stream);
}

STREAM_API(cuMemcpy3DBatchAsync, _ptsz,
           (size_t number, const CUDA_MEMCPY3D_BATCH_OP *copies, const size_t *failed,
            uint64_t flags, CUstream stream),
           (number, copies, failed, flags, stream)) {
    (void)failed;
    return cuMemcpy3DBatchAsync_v2_body(number, copies, flags, stream, default_stream);
}

/* These two are of CUDA 13.2. */
STREAM_API(cuMemcpyWithAttributesAsync, _ptsz,
           (uintptr_t to, uintptr_t from, size_t bytes, const CUmemcpyAttributes *attributes,
            CUstream stream),
           (to, from, bytes, attributes, stream)) {
    return cuMemcpyBatchAsync_v2_body(&to, &from, &bytes, 1, attributes, &(size_t){0}, 1, stream,
                                      default_stream);
}

STREAM_API(cuMemcpy3DWithAttributesAsync, _ptsz,
           (const CUDA_MEMCPY3D_BATCH_OP *copy, uint64_t flags, CUstream stream),
           (copy, flags, stream)) {
    return cuMemcpy3DBatchAsync_v2_body(1, copy, flags, stream, default_stream);
}
#endif

/* The rows are those of the work's copy, and the arguments hold the value's bytes over and over. */
static bool run_fill(Work *work) {
    const CUDA_MEMCPY3D *shape = &work->copy;
    for (size_t row = 0; row < shape->height; row++)
        for (Span rest = span_of(origin(&shape->to) + row * shape->to.pitch, shape->width);
             span_size(rest);) {
            View view =
                operand(work, CU_MEMORYTYPE_DEVICE, (const char *)rest.start, span_size(rest));
            for (size_t i = 0; i < view.size; i++)
                view.bytes[i] = work->arguments[rest.start++ % sizeof(uint32_t)];
        }
    return true;
}

static CUresult fill(Stream *stream, uint32_t value, size_t size, uintptr_t to, size_t pitch,
                     size_t width, size_t height) {
    Work work = {run_fill, .copy = {.to = {.device = to, .pitch = pitch}, width * size, height, 1}};
    if (!width || !height)
        return CUDA_SUCCESS;
    work.uses[0] = extent(&work.copy, &work.copy.to);
    if (to % size || !is_within(memory_find(to), work.uses[0].end))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t at = 0; at < sizeof value; at += size)
        memcpy(work.arguments + at, &value, size);
    return streams_submit(stream, work);
}

#define FILL(plain, async, parameters, arguments, ...)                                             \
    STREAM_API(plain, _ptds, parameters, arguments) {                                              \
        return fill(streams_resolve(NULL, default_stream), value, sizeof value, __VA_ARGS__);      \
    }                                                                                              \
    STREAM_API(async, _ptsz, (UNPARENTHESIZE parameters, CUstream stream),                         \
               (UNPARENTHESIZE arguments, stream)) {                                               \
        return fill(streams_resolve(stream, default_stream), value, sizeof value, __VA_ARGS__);    \
    }

#define FILLS(bits)                                                                                \
    FILL(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                                             \
         (uintptr_t to, uint##bits##_t value, size_t number), (to, value, number), to, 0, number,  \
         1)                                                                                        \
    FILL(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                                         \
         (uintptr_t to, size_t pitch, uint##bits##_t value, size_t width, size_t height),          \
         (to, pitch, value, width, height), to, pitch, width, height)

FILLS(8)
FILLS(16)
FILLS(32)
