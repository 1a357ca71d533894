/* Readies the host memory that a kernel may use. */
#pragma once

#include "shim/launch/kernels.h"
#include "shim/placement/placement.h"

typedef struct {
    Placement placement;
    const char *name;
    const void *caller;
    uint64_t began;
    bool uses_ranges;
    const Kernel *kernel; /* and its arguments, while they are scanned */
    Arguments arguments;
} Launch;

/* Bracket the launch. `stream` must not be null: name the default stream that is meant. */
void launch_begin(Launch *launch, CUstream stream, const void *caller);
CUresult launch_end(Launch *launch, CUresult result);

/* Bracket the driver's call itself, once the arguments are ready. */
void launch_submit(Launch *launch);
CUresult launch_submitted(const Launch *launch, CUresult result);

/* Before that, for a kernel. It is null if its arguments cannot be read. */
void launch_kernel(Launch *launch, CUfunction function, void **parameters, void **extra);

/* Or for a word that launch_scan found earlier. */
void launch_word(Launch *launch, uintptr_t word, bool certain);

/* Calls `visit` with each word of the arguments that could be a host address. `certain` says that
 * it is an argument of its own. */
void launch_scan(const Kernel *kernel, Arguments arguments,
                 void (*visit)(void *data, uintptr_t word, bool certain), void *data);

/* For an address that kernels will use without naming it, as through a texture. */
void launch_prepare_address(uintptr_t address, const void *caller);

/* A driver call has reported an illegal address. Says, once, what may have caused it. */
void launch_explain_fault(void);
