/* Reads a launch's arguments, through the driver's record of each kernel's parameters. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

typedef struct {
    uint16_t index; /* in kernelParams */
    uint16_t offset, size;
} Parameter;

typedef struct {
    CUfunction function;
    unsigned generation;
    const char *name; /* the driver's, valid while its module is loaded */
    size_t count;
    Parameter parameters[]; /* only those that could hold a pointer */
} Kernel;

/* Cached for the calling thread, and valid until its next call. Null before CUDA 12.4. */
const Kernel *kernels_find(CUfunction function);

/* A module is going away, so its handles may come to name other kernels. */
void kernels_forget(void);

extern HIDDEN atomic_uint kernels_generation;

/* A launch's arguments, in either of its forms. */
typedef struct {
    void **separate;
    const char *packed;
    size_t packed_size;
} Arguments;

Arguments kernels_arguments(void **parameters, void **extra);

/* Null if the launch does not supply it. */
static inline const char *kernels_argument(const Arguments *arguments, const Parameter *parameter) {
    if (arguments->separate)
        return arguments->separate[parameter->index];
    bool supplied =
        arguments->packed && parameter->offset + parameter->size <= arguments->packed_size;
    return supplied ? arguments->packed + parameter->offset : NULL;
}
