/* Seeded random numbers, the same on every machine. */
#pragma once

#include "shim/base/common.h"

static inline uint64_t random_next(uint64_t *state) {
    uint64_t value = *state += 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

/* From 2^low up to 2^high, with each doubling as likely as the next. */
static inline size_t random_size(uint64_t *state, unsigned low, unsigned high) {
    size_t base = (size_t)1 << (low + random_next(state) % (high - low));
    return base + random_next(state) % base;
}
