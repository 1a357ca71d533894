/* The stand-in's kernels. */
#pragma once

#include "tests/standin/streams.h"

typedef struct {
    const char *name;
    bool (*run)(Work *work);
    size_t sizes[16]; /* of its parameters, which are 8-byte aligned; ends with 0 */
} KernelType;

typedef struct CUfunc_st {
    const KernelType *type;
    char name[128];
    bool is_library_kernel; /* a CUkernel, not a CUfunction */
    CUmodule module;        /* null once that is unloaded */
} Kernel;

/* Stores the bytes of `after` that differ from `before`. */
void kernels_merge(char *to, const char *after, const char *before, size_t bytes);

/* One of tests/kernels.h. Any other name is taken for an offloaded region. */
const KernelType *kernels_type(const char *name);

bool kernels_stream_value(Work *work);

/* Of a parameter, among the arguments of a launch. */
size_t kernels_offset(const Kernel *kernel, size_t index);
Work kernels_work(Kernel *kernel, void **parameters, void **extra);
