/* Reads from an executable whether CUDA may be started on its behalf, and what it may do with its
 * memory. */
#pragma once

#include "shim/base/image.h"

#define THIS_PROGRAM "/proc/self/exe"

typedef struct {
    bool uses_gpu;
    bool starts_early; /* at its first large allocation, rather than at its own cuInit */
    char reason[200];  /* completes "because ..." */
    bool registers_memory;
    const char *pins_memory; /* how it may have Linux pin memory for a device, or null */
    char rdma_library[64];   /* for a program that is not running: one that it links */
} StartRule;

/* Follows UMSHIM_START. `locate` gives the path of a library that the program links, or null. */
StartRule start_rule_of(const char *path, const char *(*locate)(const char *library));
