/* The driver's handles: memory on the host or on a GPU that is mapped at addresses of one's own.
 * None of these calls needs a context, or waits for the GPU. */
#pragma once

#include "shim/base/spans.h"
#include "shim/driver/gpus.h"

/* Larger pieces move no faster. */
#define LARGEST_PIECE (32 * MIB)

typedef CUmemGenericAllocationHandle Handle;

/* For a call that cannot be done without: a failure that passes must not lose the program's data.
 */
#define PERSIST(call)                                                                              \
    ({                                                                                             \
        CUresult persisted = CUDA_SUCCESS;                                                         \
        for (int tries = 0; (persisted = (call)) && tries < 2; tries++)                            \
            continue;                                                                              \
        persisted;                                                                                 \
    })

/* `device` may be CU_DEVICE_CPU. */
CUresult handles_create(Handle *handle, size_t bytes, CUdevice device);
void handles_release(Handle *handle);

CUresult handles_reserve(uintptr_t *start, size_t bytes);

/* For every GPU. The CPU's side of the addresses stays as it is. */
CUresult handles_map(Span span, Handle handle);
CUresult handles_unmap(Span span);

/* The driver maps a host handle for the CPU only together with taking the address for it. So that
 * is done at a landing, and the mapping is then moved to where it is wanted, in one step. There is
 * one landing, and only the pager may use it. */
CUresult handles_land(size_t bytes, Handle handle);

/* Moves the mapping to `to`, or with 0 drops it. Either way the landing is free again. */
CUresult handles_take_off(size_t bytes, uintptr_t to);

/* Both steps. */
CUresult handles_show(Span span, Handle handle);

/* Makes the CPU's side of reserved addresses what it was when they were reserved. */
void handles_hide(Span span);

/* The driver documents neither that its mapping may be moved, nor that mapping for a GPU leaves the
 * CPU's side alone. This tries both. */
bool handles_check(const Gpus *gpus, ErrorText *why_not);
