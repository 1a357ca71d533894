/* Batches of copies. The driver takes one only if no operand crosses the edge of a registration. */
#pragma once

#include "shim/hostmem/copies.h"

/* Notes the operands, and returns whether it can. */
bool batch_is_whole(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                    const size_t *sizes, size_t count);
bool batch_3d_is_whole(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count);

/* Otherwise these make the copies one by one. */
CUresult batch_copy_apart(Transfer *transfer, const CUdeviceptr *to, const CUdeviceptr *from,
                          const size_t *sizes, size_t count);
CUresult batch_3d_copy_apart(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies,
                             size_t count);
