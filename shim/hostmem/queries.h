/* Pointer queries answer as they would without the shim. Otherwise MPI would take a malloc buffer
 * for GPU memory, and PyTorch would take it for pinned and skip its own staging.
 * What an offload runtime hands out in place of a device address answers as managed memory. */
#pragma once

#include "shim/hostmem/table.h"

typedef struct {
    uintptr_t address;
    /* What to ask the driver about. Where the shim has made the address known to it, that is the
     * token of the program's registration, or else an address that the driver does not know. */
    CUdeviceptr asked;
    Span registered; /* what the token stands for */
    bool as_managed; /* the program was given it as a device address */
} Query;

Query queries_prepare(uintptr_t address);

/* Repeats a statement until no range has been claimed during it. */
#define UNTIL_NO_RANGE_OPENS                                                                       \
    for (size_t seen = SIZE_MAX, now = 0; (now = table_claims) != seen; seen = now)

/* Bracket the driver's call, during which a piece that it is asked about must stay mapped. */
Query queries_begin(uintptr_t address);
void queries_end(const Query *query);

/* Corrects an attribute that the driver gave for the address that was asked about. */
void queries_correct(const Query *query, int attribute, void *value);
