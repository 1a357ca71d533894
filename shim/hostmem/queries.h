/* Pointer queries answer as they would without the shim. Otherwise MPI would take a malloc buffer
 * for GPU memory, and PyTorch would take it for pinned and skip its own staging. */
#pragma once

#include "shim/hostmem/program_ranges.h"

typedef struct {
    uintptr_t address;
    /* What to ask the driver about. Where the shim has made the address known to it, that is the
     * token of the program's registration, or else an address that the driver does not know. */
    CUdeviceptr asked;
    Span registered; /* what the token stands for */
} Query;

Query queries_prepare(uintptr_t address);

/* Corrects an attribute that the driver gave for the address that was asked about. */
void queries_correct(const Query *query, int attribute, void *value);
