/* Driver calls on memory whose form differs between versions. */
#pragma once

#include "cuda/abi.h"

/* Hints for managed memory. `device` may be CU_DEVICE_CPU. They need a current context. */
CUresult memory_prefetch(const void *pointer, size_t bytes, CUdevice device, CUstream stream);
CUresult memory_advise(const void *pointer, size_t bytes, int advice, CUdevice device);

/* The GPU that a location names, or CU_DEVICE_CPU. */
static inline CUdevice memory_device_at(CUmemLocation location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

/* The CU_MEMORYTYPE that the driver sees at `pointer`, or 0 for memory that it does not know. */
int memory_type(uintptr_t pointer);
