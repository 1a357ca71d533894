/* A request to a kind, to move a part of one block. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef struct {
    Span span;
    CUdevice to;     /* or CU_DEVICE_CPU */
    CUstream stream; /* of the work that needs it */
    size_t room;     /* the most that may go to a GPU */
    uint64_t worth;  /* how long it is worth waiting for the GPU to be idle, in nanoseconds */
    bool needed;     /* a call of the program's fails without it */
    bool exact;      /* what lies beside it on a GPU is to stay there */
    bool by_program; /* it has asked for this */
    bool for_copies; /* no kernel names it, and it is worth no more waiting than `worth` */
    size_t moved;    /* the answer, in bytes */
} Move;
