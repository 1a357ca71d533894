/* The driver calls behind each kind of memory. All need a current context. */
#pragma once

#include "cuda/abi.h"

#include <stdbool.h>

typedef enum {
    MEMORY_UNREGISTERED, /* an anonymous mapping that CUDA does not know yet */
    MEMORY_REGISTERED,
    MEMORY_PINNED,
    MEMORY_MANAGED,
    MEMORY_KINDS
} MemoryKind;

const char *memory_kind_name(MemoryKind kind);

/* Whether the driver maps this kind itself, rather than being lent the shim's mapping. */
static inline bool memory_driver_owned(MemoryKind kind) {
    return kind >= MEMORY_PINNED;
}

/* For the driver-owned kinds. The result may have any alignment and any contents. */
CUresult memory_allocate(MemoryKind kind, size_t bytes, void **pointer);

CUresult memory_register(void *pointer, size_t bytes, bool read_only);

/* Undoes either of the above. It does not wait for other contexts' work. */
CUresult memory_release(MemoryKind kind, void *pointer);

/* Hints for managed memory. `device` may be CU_DEVICE_CPU. */
CUresult memory_prefetch(const void *pointer, size_t bytes, CUdevice device, CUstream stream);
CUresult memory_advise(const void *pointer, size_t bytes, int advice, CUdevice device);

/* The CU_MEMORYTYPE that the driver sees at `pointer`, or 0 for memory that it does not know. */
int memory_type(uintptr_t pointer);
