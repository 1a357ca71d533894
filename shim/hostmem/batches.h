/* Batches of copies. The driver takes one only if no operand crosses the edge of a registration. */
#pragma once

#include "shim/hostmem/copies.h"

/* Each set of attributes serves the copies from its entry in `firsts` up to the next one's. */
typedef struct {
    CUdeviceptr *to, *from;
    size_t *sizes;
    size_t count;
    CUmemcpyAttributes *attributes;
    size_t *firsts;
    size_t attribute_count;
    void *hinted; /* for the caller to free */
} Batch;

typedef struct {
    CUDA_MEMCPY3D_BATCH_OP *copies;
    size_t count;
    void *hinted;
} Batch3D;

/* Notes the operands, and returns whether the driver can. It is then given the batch as these leave
 * it, with hints on where demand-paged memory is. */
bool batch_prepare(Transfer *transfer, Batch *batch);
bool batch_3d_prepare(Transfer *transfer, Batch3D *batch);

/* Otherwise these make the copies one by one. */
CUresult batch_copy_apart(Transfer *transfer, const Batch *batch);
CUresult batch_3d_copy_apart(Transfer *transfer, const Batch3D *batch);
