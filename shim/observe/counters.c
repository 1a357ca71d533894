#include "shim/observe/counters.h"

_Atomic size_t counters[COUNTER_COUNT];
Tally fallback_tallies[FALLBACK_COUNT];

const char *const counter_names[COUNTER_COUNT] = {
#define COUNTER(id, name) name,
#include "shim/observe/counters.def"
#undef COUNTER
};

const struct FallbackName fallback_names[FALLBACK_COUNT] = {
#define FALLBACK(id, name, explanation) [FALLBACK_##id] = {name, explanation},
#include "shim/observe/fallbacks.def"
#undef FALLBACK
};

void counters_fall_back(Fallback why, size_t bytes) {
    tally_add(&fallback_tallies[why], bytes);
    if (!fallback_is_expected(why))
        counter_add(COUNTER_FALLBACKS, 1);
}

void counters_reset(void) {
    memset(counters, 0, sizeof counters);
    memset(fallback_tallies, 0, sizeof fallback_tallies);
}
