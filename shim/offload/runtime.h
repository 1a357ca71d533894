/* An offload runtime, as all but its own adapter see it. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"
#include "shim/process/libraries.h"

/* OpenACC's number for work that is on no queue. */
#define ASYNC_NONE (-2)

typedef struct Runtime Runtime;

/* Where a construct runs. */
typedef struct {
    const Runtime *runtime;
    bool openmp;
    int device;
    int async;
} Site;

struct Runtime {
    LibraryTrait library;
    bool (*load)(void *library); /* finds its functions */
    bool launches_show_pointers; /* they are the kernel's arguments, so the launch places them */

    /* False unless OpenMP's device of that number is a CUDA GPU. */
    bool (*openmp_site)(int device, Site *site);
    int (*host_device)(void);

    /* Whether it holds a device copy of `span`; if that is empty, whether it would translate the
     * pointer. */
    bool (*has_copy)(const Site *site, Span span);
    CUstream (*stream)(const Site *site);

    _Atomic uintptr_t code_start, code_end; /* once it is loaded */
};

/* Whether a hooked function is this runtime's. Others export the same names. */
bool runtime_owns(Runtime *runtime, const void *function);
