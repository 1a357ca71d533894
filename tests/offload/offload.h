/* What the OpenACC and OpenMP cases share. On the stand-in, regions run on its device memory. */
#pragma once

#include "tests/harness/whereabouts.h"

#define LARGE 100000 /* doubles */
#define SMALL 100

typedef struct {
    int count;
    double *values;
} Part;

static inline bool has_policy(const char *name) {
    const char *policy = getenv("UMSHIM_OPENACC");
    return expected_kind() != UMSHIM_KIND_NONE && !strcmp(policy ? policy : "auto", name);
}

static inline bool sharing(void) {
    return has_policy("share");
}

/* Element i holds i. */
static inline double *ramp(int count) {
    double *values = malloc((size_t)count * sizeof *values);
    CHECK(values);
    CHECK_KIND(values, count >= LARGE || sharing() ? expected_kind() : UMSHIM_KIND_NONE);
    for (int i = 0; i < count; i++)
        values[i] = i;
    return values;
}

static inline void check_ramp(const double *values, int count, int added) {
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], i + added);
}

/* No large allocation was copied if they are shared, and some was if they are not. */
static inline void check_copies(void) {
    if (expected_kind() == UMSHIM_KIND_NONE)
        return;
    CHECK_EQUAL(umshim_counter("copied_bytes") == 0, sharing());
    CHECK_EQUAL(umshim_counter("spared_bytes") > 0, sharing());
    if (STANDIN(count))
        CHECK_EQUAL(STANDIN(count)("copied bytes") < LARGE, sharing());
}

/* An array of structs that is itself a large allocation. */
#define PART_COUNT 8192

static inline Part *large_table(void) {
    Part *parts = calloc(PART_COUNT, sizeof *parts);
    CHECK(parts);
    CHECK_OWNED(parts);
    return parts;
}
