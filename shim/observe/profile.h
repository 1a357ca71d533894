/* The details that cost time to gather, and so are gathered only for a report or a trace. */
#pragma once

#include "cuda/kinds.h"
#include "shim/observe/counters.h"

#define PROFILE_SIZE_CLASSES 64
#define PROFILE_TABLE_BITS 10

/* Tallies by key, in bounded space: keys that find no room go uncounted. */
typedef struct {
    struct KeyedTally {
        _Atomic uintptr_t key;
        Tally tally;
    } slots[1 << PROFILE_TABLE_BITS];
} TallyTable;

typedef struct {
    Tally requests[PROFILE_SIZE_CLASSES]; /* class n holds the sizes from 2^n, below 2^(n+1) */
    Tally served[MEMORY_KINDS];
    _Atomic size_t peak_bytes, launches;
    TallyTable sites;           /* of large allocations, by return address */
    TallyTable repeated_copies; /* made by an offload runtime, by host address */
} Profile;

extern HIDDEN bool profile_enabled;
extern HIDDEN Profile profile;

/* Any request, small ones too. */
void profile_request(size_t bytes);

/* `began` is from clock_now. */
void profile_allocation(MemoryKind kind, size_t bytes, const void *caller, uint64_t began);
void profile_resize(size_t old_bytes, size_t new_bytes);
void profile_free(size_t bytes, uint64_t began);
void profile_offload_copy(uintptr_t host, size_t bytes);

/* Fills `top` with the entries that have most bytes and at least `least_count` events. */
size_t profile_top(const TallyTable *table, size_t least_count, const struct KeyedTally **top,
                   size_t room);

void profile_reset(void);
