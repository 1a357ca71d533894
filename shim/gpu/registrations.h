/* The host memory that the program has registered. The driver would refuse memory that the shim has
 * made known to it already, so the shim keeps those registrations itself. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef struct {
    Span span;
    unsigned flags;
    CUcontext context;
    CUdevice device;
    bool emulated; /* the driver does not know of it */
    bool orphaned; /* its memory was freed; it can only be unregistered */
} Registration;

void registrations_init(void);

/* As cuMemHostRegister would, for memory in a block or in lasting windows. */
CUresult registrations_emulate(Span span, unsigned flags);

/* The driver has registered this for the program. */
void registrations_note(Span span, unsigned flags);

/* Forgets the registration that starts at `start`. Returns false if that is the driver's to undo;
 * otherwise `result` is what cuMemHostUnregister would give. */
bool registrations_remove(uintptr_t start, CUresult *result);

/* The lowest live registration that overlaps `span`. */
bool registrations_find(Span span, Registration *found);

void registrations_forget_context(CUcontext context);
