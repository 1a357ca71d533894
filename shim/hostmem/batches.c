#include "shim/hostmem/batches.h"

#include "shim/base/next.h"
#include "shim/blocks/contents.h"

static const CUmemLocation host = {CU_MEM_LOCATION_TYPE_HOST};

/* The driver itself keeps to the order that is given for a source. Only a program that gives the
 * stream's may still be counting on pageable memory being read at once. */
static bool note_copy(Transfer *transfer, Span to, Span from, int order) {
    bool must_wait = transfer->must_wait;
    bool whole = transfer_operand(transfer, from) == span_size(from);
    transfer->should_wait |= transfer->must_wait && order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    transfer->must_wait = must_wait;
    transfer_pair(transfer, to.start, from.start);
    return transfer_operand(transfer, to) == span_size(to) && whole;
}

/* The pieces would ask for a wait on every source. */
static void restore_wait(Transfer *transfer, bool *must_wait, int order) {
    *must_wait |= order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    transfer->must_wait = *must_wait;
}

/* For copies in rising order; start with `*set` at 0. */
static CUmemcpyAttributes attributes_of(const Batch *batch, size_t copy, size_t *set) {
    while (*set + 1 < batch->attribute_count && batch->firsts[*set + 1] <= copy)
        ++*set;
    return batch->attributes[*set];
}

/* Each copy gets attributes of its own. */
static void add_hints(Batch *batch) {
    size_t *firsts = next.calloc(batch->count, sizeof *firsts + sizeof *batch->attributes);
    if (!firsts)
        return;
    CUmemcpyAttributes *attributes = (CUmemcpyAttributes *)(firsts + batch->count);
    for (size_t i = 0, set = 0; i < batch->count; i++) {
        firsts[i] = i;
        attributes[i] = attributes_of(batch, i, &set);
        if (direction_is_host(batch->to[i], batch->from[i]))
            attributes[i].to_hint = host;
        if (direction_is_host(batch->from[i], batch->to[i]))
            attributes[i].from_hint = host;
    }
    batch->hinted = batch->firsts = firsts;
    batch->attributes = attributes;
    batch->attribute_count = batch->count;
}

bool batch_prepare(Transfer *transfer, Batch *batch) {
    if (!batch->to || !batch->from || !batch->sizes || !batch->attributes || !batch->firsts ||
        !batch->attribute_count)
        return true;
    bool whole = true;
    bool needs_hints = false;
    for (size_t i = 0, set = 0; i < batch->count; i++) {
        CUdeviceptr to = batch->to[i];
        CUdeviceptr from = batch->from[i];
        whole &= note_copy(transfer, (Span){to, to + batch->sizes[i]},
                           (Span){from, from + batch->sizes[i]},
                           attributes_of(batch, i, &set).access_order);
        needs_hints = needs_hints || direction_is_host(to, from) || direction_is_host(from, to);
    }
    if (whole && needs_hints && !batch->hinted)
        add_hints(batch);
    return whole;
}

CUresult batch_copy_apart(Transfer *transfer, const Batch *batch) {
    CUresult error = CUDA_SUCCESS;
    bool must_wait = transfer->must_wait;
    for (size_t i = 0, set = 0; !error && i < batch->count; i++) {
        error = linear_copy_apart(transfer, batch->to[i], batch->from[i], batch->sizes[i]);
        restore_wait(transfer, &must_wait, attributes_of(batch, i, &set).access_order);
    }
    return error;
}

static uintptr_t pointer_of(const CUmemcpy3DOperand *side) {
    return side->type == CU_MEMCPY_OPERAND_TYPE_POINTER ? side->pointer : 0;
}

static CUmemcpy3DSide side_of(const CUDA_MEMCPY3D_BATCH_OP *copy, const CUmemcpy3DOperand *side) {
    return (CUmemcpy3DSide){.type = CU_MEMORYTYPE_UNIFIED,
                            .device = pointer_of(side),
                            .pitch = size_max(side->row_length, copy->width),
                            .height = size_max(side->layer_height, copy->height)};
}

static Span extent_of(const CUDA_MEMCPY3D_BATCH_OP *copy, const CUmemcpy3DOperand *operand) {
    CUmemcpy3DSide side = side_of(copy, operand);
    size_t extent = shaped_extent(copy->width, copy->height, copy->depth, side.pitch, side.height);
    return (Span){side.device, side.device ? side.device + extent : 0};
}

static void add_hint(Batch3D *batch, size_t index, bool to) {
    const CUDA_MEMCPY3D_BATCH_OP *copy = &batch->copies[index];
    if (!direction_is_host(pointer_of(to ? &copy->to : &copy->from),
                           pointer_of(to ? &copy->from : &copy->to)))
        return;
    size_t bytes = batch->count * sizeof *copy;
    if (!batch->hinted && (batch->hinted = next.malloc(bytes)))
        batch->copies = memcpy(batch->hinted, batch->copies, bytes);
    if (batch->hinted)
        (to ? &batch->copies[index].to : &batch->copies[index].from)->hint = host;
}

/* With an array on either side the sizes count its elements, which are not known here. Such a batch
 * goes to the driver whole. */
bool batch_3d_prepare(Transfer *transfer, Batch3D *batch) {
    bool whole = true;
    bool has_array = false;
    for (size_t i = 0; batch->copies && i < batch->count; i++) {
        const CUDA_MEMCPY3D_BATCH_OP *copy = &batch->copies[i];
        has_array |= !pointer_of(&copy->to) || !pointer_of(&copy->from);
        whole &= note_copy(transfer, extent_of(copy, &copy->to), extent_of(copy, &copy->from),
                           copy->access_order);
        add_hint(batch, i, true);
        add_hint(batch, i, false);
    }
    if (has_array)
        contents_lose_track();
    return whole || has_array;
}

CUresult batch_3d_copy_apart(Transfer *transfer, const Batch3D *batch) {
    CUresult error = CUDA_SUCCESS;
    bool must_wait = transfer->must_wait;
    for (size_t i = 0; !error && i < batch->count; i++) {
        const CUDA_MEMCPY3D_BATCH_OP *copy = &batch->copies[i];
        error = shaped_copy_apart(transfer, (CUDA_MEMCPY3D){side_of(copy, &copy->from),
                                                            side_of(copy, &copy->to), copy->width,
                                                            copy->height, copy->depth});
        restore_wait(transfer, &must_wait, copy->access_order);
    }
    return error;
}
