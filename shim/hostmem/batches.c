#include "shim/hostmem/batches.h"

#include "shim/blocks/block_map.h"

/* A batch cannot name the side that demand-paged memory is on. */
static bool is_whole(Transfer *transfer, uintptr_t start, size_t bytes) {
    Block *block = block_map_find(start);
    return transfer_operand(transfer, (Span){start, start + bytes}) == bytes &&
           !(block && kind_is(block->kind, DEMAND_PAGED));
}

bool batch_is_whole(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                    const size_t *sizes, size_t count) {
    bool whole = true;
    for (size_t i = 0; to && from && sizes && i < count; i++) {
        direction_note_source((Span){from[i], from[i] + sizes[i]});
        whole =
            whole && is_whole(transfer, to[i], sizes[i]) && is_whole(transfer, from[i], sizes[i]);
        transfer_pair(transfer, to[i], from[i]);
    }
    return whole;
}

CUresult batch_copy_apart(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                          const size_t *sizes, size_t count) {
    CUresult error = CUDA_SUCCESS;
    for (size_t i = 0; !error && i < count; i++)
        error = linear_copy_apart(transfer, to[i], from[i], sizes[i]);
    return error;
}

static uintptr_t row_at(const CUDA_MEMCPY3D_BATCH_OP *copy, const CUmemcpy3DOperand *side,
                        size_t row) {
    size_t layer_rows = size_max(side->layer_height, copy->height);
    return side->pointer + (row / copy->height * layer_rows + row % copy->height) *
                               size_max(side->row_length, copy->width);
}

/* With an array on either side the sizes count its elements, which are not known here. Such a batch
 * goes to the driver as it is. */
bool batch_3d_is_whole(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count) {
    bool whole = true;
    bool has_array = false;
    for (size_t i = 0; copies && i < 2 * count; i++) {
        const CUDA_MEMCPY3D_BATCH_OP *copy = &copies[i / 2];
        const CUmemcpy3DOperand *side = i % 2 ? &copy->to : &copy->from;
        size_t rows = copy->height * copy->depth;
        if (side->type != CU_MEMCPY_OPERAND_TYPE_POINTER)
            has_array = true;
        else if (rows)
            whole &= is_whole(transfer, side->pointer,
                              row_at(copy, side, rows - 1) + copy->width - side->pointer);
        if (!has_array && i % 2)
            transfer_pair(transfer, copy->to.pointer, copy->from.pointer);
    }
    return whole || has_array;
}

static CUmemcpy3DSide side_of(const CUDA_MEMCPY3D_BATCH_OP *copy, const CUmemcpy3DOperand *side) {
    return (CUmemcpy3DSide){.type = CU_MEMORYTYPE_UNIFIED,
                            .device = side->pointer,
                            .pitch = size_max(side->row_length, copy->width),
                            .height = size_max(side->layer_height, copy->height)};
}

CUresult batch_3d_copy_apart(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies,
                             size_t count) {
    CUresult error = CUDA_SUCCESS;
    for (const CUDA_MEMCPY3D_BATCH_OP *copy = copies; !error && copy < copies + count; copy++)
        error = shaped_copy_apart(transfer, (CUDA_MEMCPY3D){side_of(copy, &copy->from),
                                                            side_of(copy, &copy->to), copy->width,
                                                            copy->height, copy->depth});
    return error;
}
