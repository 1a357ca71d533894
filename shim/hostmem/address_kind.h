/* What kind of ordinary host memory an address is in, and how much of it a kernel may use. */
#pragma once

#include "shim/base/spans.h"

typedef enum {
    REGION_NONE,
    REGION_STATIC, /* stays until its library is closed */
    REGION_STACK,  /* the calling thread's; stays until that ends */
    REGION_HEAP,   /* glibc's; stays while trimming is off */
    REGION_OTHER,  /* may be unmapped or replaced at any time */
} RegionKind;

typedef struct {
    RegionKind kind;
    Span bounds;
} Region;

/* Where host memory can be at all. Nearly every integer and floating-point number is outside. */
typedef struct {
    Span program;  /* the executable and its break */
    Span mappings; /* everything else */
} AddressSpace;

/* Call before the heap has grown. */
void address_init(void);

AddressSpace address_space(void);

static inline bool address_plausible(const AddressSpace *space, uintptr_t word) {
    return UNLIKELY(word >= size_min(space->program.start, space->mappings.start)) &&
           (span_holds(space->mappings, word) || span_holds(space->program, word));
}

/* Makes no system call once the thread has asked before, unless `any` also asks for REGION_OTHER.
 */
Region address_classify(uintptr_t address, bool any);

/* One quick system call. */
bool address_is_readable(uintptr_t address);

/* The mappings around `address`, within `bounds`, that are alike and can be registered. */
Span address_extent(uintptr_t address, Span bounds, bool *read_only);

/* Stops glibc from giving the heap's pages back, for the rest of the run. */
void address_hold_heap(void);
extern HIDDEN atomic_bool address_heap_held;

/* The size of the glibc allocation that seems to start at `address`, or 0. */
size_t address_heap_block_size(uintptr_t address);
