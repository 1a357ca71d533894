#include "shim/hostmem/batches.h"

static bool is_whole(Transfer *transfer, uintptr_t start, size_t bytes) {
    return transfer_operand(transfer, (Span){start, start + bytes}) == bytes;
}

bool batch_is_whole(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                    const size_t *sizes, size_t count) {
    bool whole = true;
    for (size_t i = 0; whole && to && from && sizes && i < count; i++)
        whole = is_whole(transfer, to[i], sizes[i]) && is_whole(transfer, from[i], sizes[i]);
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
    }
    return whole || has_array;
}

CUresult batch_3d_copy_apart(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies,
                             size_t count) {
    CUresult error = CUDA_SUCCESS;
    for (const CUDA_MEMCPY3D_BATCH_OP *copy = copies; copy < copies + count; copy++)
        for (size_t row = 0; !error && row < copy->height * copy->depth; row++)
            error = linear_copy_apart(transfer, row_at(copy, &copy->to, row),
                                      row_at(copy, &copy->from, row), copy->width);
    return error;
}
