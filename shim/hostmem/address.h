/* Where in the process's ordinary memory an address is. Only what cannot go away unseen counts. */
#pragma once

#include "shim/base/spans.h"

/* Where host memory can be at all. Nearly every integer and floating-point number is outside. */
typedef struct {
    Span program;  /* the executable and its break */
    Span mappings; /* everything else */
} AddressSpace;

/* An executable that is not position-independent lies among the counts and sizes. */
#define ADDRESS_LARGEST_COUNT (64 * GIB)

/* Call before the heap has grown. */
void address_init(void);

AddressSpace address_space(void);

static inline bool address_plausible(const AddressSpace *space, uintptr_t word) {
    return UNLIKELY(word >= size_min(space->program.start, space->mappings.start)) &&
           (span_holds(space->mappings, word) || span_holds(space->program, word));
}

/* Static data of the executable, or of a library of its own that was loaded with it. */
typedef struct {
    Span span;
    bool writable, in_executable;
    atomic_bool named; /* a kernel has been given a pointer into it */
} Segment;

/* Null past the last. */
Segment *address_segment(size_t index);
Segment *address_segment_at(uintptr_t address);

/* Whether one of the executable's large arrays starts here, as far as its symbols tell. */
bool address_starts_array(uintptr_t address);

/* As far as each may grow. */
Span address_main_stack(void);
Span address_own_stack(void);

/* In any of those, or in the small heap. */
bool address_is_ordinary(uintptr_t address);
