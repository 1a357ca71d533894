/* Totals that are always kept. None is touched by an allocation that is served from a chunk. */
#pragma once

#include "shim/base/common.h"

typedef enum {
#define COUNTER(id, name) COUNTER_##id,
#include "shim/observe/counters.def"
#undef COUNTER
    COUNTER_COUNT
} Counter;

typedef enum {
    FALLBACK_NONE,
#define FALLBACK(id, name, explanation) FALLBACK_##id,
#include "shim/observe/fallbacks.def"
#undef FALLBACK
    FALLBACK_COUNT
} Fallback;

typedef struct {
    _Atomic size_t count, bytes;
} Tally;

extern HIDDEN _Atomic size_t counters[COUNTER_COUNT];
extern HIDDEN Tally fallback_tallies[FALLBACK_COUNT];

extern const char *const counter_names[COUNTER_COUNT];
extern const struct FallbackName { const char *name, *explanation; } fallback_names[FALLBACK_COUNT];

static inline void counter_add(Counter which, size_t amount) {
    atomic_fetch_add_explicit(&counters[which], amount, memory_order_relaxed);
}

static inline void tally_add(Tally *tally, size_t bytes) {
    atomic_fetch_add_explicit(&tally->count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->bytes, bytes, memory_order_relaxed);
}

static inline void peak_raise(_Atomic size_t *peak, size_t value) {
    size_t seen = RELAXED_LOAD(peak);
    while (seen < value && !atomic_compare_exchange_weak(peak, &seen, value))
        continue;
}

void counters_fall_back(Fallback why, size_t bytes);

/* A forked child reports its own doings. */
void counters_reset(void);

/* Whether it happens in every run, and to memory that is not the program's. */
static inline bool fallback_is_expected(Fallback why) {
    return why == FALLBACK_DRIVER || why == FALLBACK_RUNTIME;
}
