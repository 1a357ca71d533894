/* The driver's handles: memory on the host or on a GPU that is mapped at addresses of one's own.
 * None of these calls needs a context, or waits for the GPU. */
#pragma once

#include "shim/base/spans.h"
#include "shim/driver/call.h"
#include "shim/driver/gpus.h"

/* Larger pieces move no faster. */
#define LARGEST_PIECE (32 * MIB)

#define ADDRESSES_ONLY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

typedef CUmemGenericAllocationHandle Handle;

void handles_serve(const Gpus *gpus);

/* `device` may be CU_DEVICE_CPU. */
CUresult handles_create(Handle *handle, size_t bytes, CUdevice device);
void handles_release(Handle *handle);

CUresult handles_reserve(uintptr_t *start, size_t bytes);

/* For every GPU. The CPU's side of the addresses stays as it is. */
CUresult handles_map(Span span, Handle handle);
CUresult handles_unmap(Span span);

/* For the CPU alone, which takes the address from the GPUs. */
CUresult handles_map_for_cpu(Span span, Handle handle);

/* Makes the CPU's side of reserved addresses what it was when they were reserved. */
void handles_hide(Span span);
