/* Gives copies and fills of the shim's memory the meaning that they have for pageable memory. */
#pragma once

#include "shim/hostmem/direction.h"

/* One call of the program's. `stream` is never null. */
typedef struct {
    CUstream stream;
    bool async;
    bool by_runtime; /* an offload runtime makes it */
    bool must_wait;
    bool should_wait; /* but not for work that may be waiting for the host */
    bool submitting;  /* an operand may move */
    bool uses_ranges; /* an operand is in the table */
    size_t claims;    /* the table's, when the operands were looked at */
    Span outside[2];  /* what was not in it then; the last may stand for several */
    size_t outside_count;
    void *bounce;
    CUresult result;
} Transfer;

/* Each needs a transfer_finish. */
Transfer transfer_begin(CUstream stream, bool async, const void *caller);

/* Notes an operand, which may be any memory. Returns how many of its first bytes the driver can
 * take in one call: it refuses a range that leaves the allocation or registration it began in. */
size_t transfer_operand(Transfer *transfer, Span span);

/* After a call of the driver's. If another thread has just registered an operand, that call may
 * have been left running, or been refused for crossing an edge. Returns whether to make it again.
 */
bool transfer_was_overtaken(Transfer *transfer, CUresult result);

/* Waits, if the operands call for that. Returns what the program is to be told. */
CUresult transfer_finish(Transfer *transfer);

/* The same with no wait, for a call that the driver refuses on pageable memory. */
CUresult transfer_finish_queued(Transfer *transfer);

/* Notes that two operands are the sides of one copy. */
void transfer_pair(Transfer *transfer, uintptr_t to, uintptr_t from);

/* A one-dimensional copy, made piece by piece: make the program's call with `to`, `from` and
 * `bytes`, and store its result, for as long as linear_next returns true. */
typedef struct {
    Transfer transfer;
    uintptr_t to, from;
    size_t bytes;
    size_t remaining;
    Direction direction;
    bool host_source;                  /* the call takes pageable memory as its source */
    bool to_is_offset, from_is_offset; /* in an array */
    bool begun;
    uint64_t began; /* from clock_now */
} Linear;

bool linear_next(Linear *copy);
CUresult linear_finish(Linear *copy);

/* Makes one copy of a batch that the driver cannot take as it is. */
CUresult linear_copy_apart(Transfer *transfer, uintptr_t to, uintptr_t from, size_t bytes);

/* A two- or three-dimensional copy, or a fill, whose source is an array. `issue` makes the driver's
 * call for a part of it. */
typedef struct Shaped {
    Transfer transfer;
    CUresult (*issue)(const struct Shaped *copy, const CUDA_MEMCPY3D *part);
    void *original;
    uint32_t value;      /* of a fill */
    size_t element_size; /* of a fill */
} Shaped;

/* Stores the result too. */
CUresult shaped_copy(Shaped *copy, CUDA_MEMCPY3D whole);

/* As linear_copy_apart. */
CUresult shaped_copy_apart(Transfer *transfer, CUDA_MEMCPY3D whole);

/* The bytes from the first row's start to the last row's end. */
size_t shaped_extent(size_t width, size_t height, size_t depth, size_t pitch, size_t layer_rows);
