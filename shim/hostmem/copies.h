/* Gives copies and fills of the shim's memory the meaning that they have for pageable memory. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

/* One call of the program's. `stream` is never null. */
typedef struct {
    CUstream stream;
    bool async;
    bool must_wait;
    bool submitting; /* an operand may move */
    size_t openings; /* of windows, when the operands were looked at */
    CUresult result;
} Transfer;

/* Each needs a transfer_finish. */
Transfer transfer_begin(CUstream stream, bool async);

/* Notes an operand, which may be any memory. Returns how many of its first bytes the driver can
 * take in one call: it refuses a range that leaves the allocation or registration it began in. */
size_t transfer_operand(Transfer *transfer, Span span);

/* For an operand that cannot be split: makes the driver able to take all of it. */
void transfer_whole_operand(Transfer *transfer, Span span);

/* Waits, if the operands call for that. Returns what the program is to be told. */
CUresult transfer_finish(Transfer *transfer);

/* A one-dimensional copy, made piece by piece: call the driver with `to`, `from` and `bytes`, and
 * store its result, for as long as linear_next returns true. An array's side is its offset. */
typedef struct {
    Transfer transfer;
    uintptr_t to, from;
    size_t bytes;
    size_t remaining;
    bool host_source; /* the call takes pageable memory as its source */
    bool
        partly_on_gpu; /* an operand is paged on demand, and the residency table says where it is */
    bool on_gpu;       /* this piece of it is, so linear_copy_on_gpu is the call to make */
    bool begun;
    uint64_t began; /* from clock_now */
    void *bounce;
} Linear;

bool linear_next(Linear *copy);
CUresult linear_copy_on_gpu(const Linear *copy);
CUresult linear_finish(Linear *copy);

/* A two- or three-dimensional copy. `issue` makes the driver's call for a part of it. */
typedef struct Shaped {
    Transfer transfer;
    CUresult (*issue)(const struct Shaped *copy, const CUDA_MEMCPY3D *part);
    void *original;
} Shaped;

CUresult shaped_copy(Shaped *copy, const CUDA_MEMCPY3D *whole);

/* The bytes from the first row's start to the last row's end. */
size_t shaped_extent(size_t width, size_t height, size_t depth, size_t pitch, size_t layer_rows);
