/* What a report says, gathered once for both of its formats. */
#pragma once

#include "shim/observe/profile.h"

#define MOST_SITES 5
#define MOST_REPEATS 3
#define MOST_ADVICE 8

typedef struct {
    char function[160];
    char library[96];
    size_t count, bytes;
} SiteFinding;

typedef struct {
    uintptr_t address;
    const char *place; /* the kind of memory, or what else it is */
    size_t count, bytes;
} RepeatFinding;

typedef struct {
    char setting[64];
    const char *reason;
} Advice;

typedef struct {
    const char *start;  /* early, program, never, failed or forked */
    const char *reason; /* for that */
    size_t live[MEMORY_KINDS];
    size_t virtual_bytes, reserved_bytes, resident_bytes, peak_resident_bytes;
    SiteFinding sites[MOST_SITES];
    RepeatFinding repeats[MOST_REPEATS];
    Advice advice[MOST_ADVICE];
    size_t site_count, repeat_count, advice_count;
} Findings;

void findings_gather(Findings *findings);
