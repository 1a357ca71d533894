/* The memory that the stand-in knows, and how a GPU reaches it. */
#pragma once

#include "tests/standin/core.h"

typedef enum { DEVICE, MANAGED, PINNED, REGISTERED, MAPPED } RegionType;

typedef struct {
    Span span;
    RegionType type;
    Context *owner; /* null for a mapped handle, which outlives every context */
    unsigned flags;
    char *view;        /* where a GPU's accesses go; the CPU's go to the address itself */
    CUdevice location; /* or CU_DEVICE_CPU; managed memory has one for each page instead */
    void *detail;      /* of managed memory, or of a mapped handle */
} Region;

/* Null for pageable memory. Valid until a region is removed. */
Region *memory_find(uintptr_t address);
Region *memory_overlapping(Span span);
Region *memory_at(size_t index); /* null past the last */

void memory_add(Region region);
void memory_remove(Region *region);

/* The whole CPU pages that hold `span`. */
Span memory_pages(Span span);

/* Aborts if the page at `address` has been replaced since it was registered. */
void memory_check_fresh(const Region *region, uintptr_t address);

/* The first part of a span, as a GPU sees it. */
typedef struct {
    char *bytes; /* null if the GPU cannot reach it */
    size_t size;
    CUdevice location;
} View;

/* Pages managed memory in. */
View memory_view(Span span, CUdevice device);

/* The same for a kernel, which also counts what it reads over the link. */
View memory_view_for_kernel(Span span, CUdevice device);

size_t memory_of_gpu(void);

/* GPU memory that is not managed. Taking it evicts managed pages, and fails only if that is not
 * enough. */
bool memory_take_from_gpu(size_t bytes);
void memory_give_to_gpu(size_t bytes);
size_t memory_room_for_managed(void);

void memory_free_context(Context *context);

/* In cuInit. */
void memory_start(void);

/* At exit. */
void memory_revoke_all(void);
