/* The memory that the stand-in knows. */
#pragma once

#include "tests/standin/core.h"

typedef enum { DEVICE, MANAGED, PINNED, REGISTERED } RegionType;

typedef struct {
    Span span;
    RegionType type;
    Context *owner;
    unsigned flags;
} Region;

/* Null for pageable memory. */
Region *memory_find(uintptr_t address);

/* Aborts if the page at `address` has been replaced since it was registered. */
void memory_check_fresh(const Region *region, uintptr_t address);

/* Whether a kernel on `device` can use all of `span`. */
bool memory_reachable(Span span, CUdevice device);

size_t memory_of_gpu(void);
void memory_free_context(Context *context);

/* At exit. */
void memory_revoke_all(void);
