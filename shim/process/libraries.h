/* Tells the libraries of libraries.def by their file names. */
#pragma once

#include <stdbool.h>

typedef enum {
    LIBRARY_KNOWN = 1,
    LIBRARY_GLIBC = 2,
    LIBRARY_CXX_RUNTIME = 4,
    LIBRARY_DRIVER_ITSELF = 8,
    LIBRARY_DRIVERS_OWN = 16, /* its code runs inside the driver's calls */
    LIBRARY_TOOL = 32,        /* a profiler or checker of NVIDIA's */
    LIBRARY_SHOWS_GPU_USE = 64,
    LIBRARY_OFFLOAD = 128,
    LIBRARY_GOMP = 256,
    LIBRARY_OMPTARGET = 512,
    LIBRARY_NETWORK = 1024, /* it may hand memory to an RDMA device, or load one that does */
    LIBRARY_SANITIZER = 2048,
} LibraryTrait;

bool library_is(const char *path, LibraryTrait trait);
