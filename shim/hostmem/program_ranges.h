/* The host memory that the program has registered. The driver would refuse memory that the shim has
 * made known to it already, so there a token is registered in its place, and answers for it. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef struct {
    Span span;
    CUcontext context;
    void *token;   /* null if the driver has the range itself */
    bool orphaned; /* its memory was freed; it can only be unregistered */
} Registration;

/* As cuMemHostRegister would, for memory in a block or in lasting windows. */
CUresult program_ranges_emulate(Span span, unsigned flags);

/* The driver has registered this for the program. */
void program_ranges_note(Span span);

/* The registration, live or not, that holds `address`. */
bool program_ranges_at(uintptr_t address, Registration *found);

/* The driver has undone it. */
void program_ranges_remove(const Registration *registration);

/* The lowest live registration that overlaps `span`. */
bool program_ranges_find(Span span, Registration *found);
