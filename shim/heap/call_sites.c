#include "shim/heap/call_sites.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/driver/session.h"
#include "shim/kinds/choice.h"
#include "shim/observe/counters.h"

#define SITE_BITS 10
#define MOST_PROBES 8
#define ORIGIN_BITS 13
#define KEPT_HOME ((uintptr_t)1 << SITE_BITS)
#define START_SHIFT (SITE_BITS + 1)

/* Smaller copies take as long from any memory. */
#define LEAST_SIZE (64 * KIB)
/* One call may serve a whole program, whose small tables say nothing about its large arrays. */
#define SIMILAR_SIZE 2

typedef struct {
    _Atomic uintptr_t caller;
    _Atomic size_t largest_on_host;
    atomic_bool on_gpu;
} Site;

static Site sites[1 << SITE_BITS];
static atomic_bool any_on_gpu;

/* A cache of where allocations came from: the start, KEPT_HOME, and the site's index. */
static _Atomic uintptr_t origins[1 << ORIGIN_BITS];

/* A wrong guess must come to light, so launches must be looked at. */
static bool learns(void) {
    return chosen.automatic && kind_is(chosen.kind, DEMAND_PAGED) && cu.function_parameter &&
           option(OPTION_PREFETCH) != PREFETCH_NEVER && option(OPTION_OPENACC) != OPENACC_SHARE;
}

static Site *find_site(const void *caller) {
    size_t home = hash_word((uintptr_t)caller, SITE_BITS);
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        Site *site = &sites[(home + probe) % COUNT_OF(sites)];
        uintptr_t known = RELAXED_LOAD(&site->caller);
        if (!known && atomic_compare_exchange_strong(&site->caller, &known, (uintptr_t)caller))
            return site;
        if (known == (uintptr_t)caller)
            return site;
    }
    return NULL;
}

bool call_sites_keep_home(const void *caller, size_t size) {
    const Site *site = size >= LEAST_SIZE && learns() ? find_site(caller) : NULL;
    return site && !site->on_gpu &&
           (size / SIMILAR_SIZE <= site->largest_on_host ||
            (session.start_rule.registers_memory && !any_on_gpu));
}

static _Atomic uintptr_t *origin_slot(const void *start) {
    return &origins[hash_word((uintptr_t)start, ORIGIN_BITS)];
}

void call_sites_note_allocation(const void *caller, const void *start, size_t size,
                                bool kept_home) {
    const Site *site = size >= LEAST_SIZE && learns() ? find_site(caller) : NULL;
    if (site)
        RELAXED_STORE(origin_slot(start), (uintptr_t)start << START_SHIFT |
                                              (kept_home ? KEPT_HOME : 0) |
                                              (uintptr_t)(site - sites));
}

/* 0 if it is not known. */
static uintptr_t origin_of(const Allocation *allocation) {
    uintptr_t origin = learns() ? RELAXED_LOAD(origin_slot(allocation->start)) : 0;
    return origin >> START_SHIFT == (uintptr_t)allocation->start ? origin : 0;
}

void call_sites_note_host_use(const Allocation *allocation) {
    uintptr_t origin = origin_of(allocation);
    if (origin)
        peak_raise(&sites[origin % COUNT_OF(sites)].largest_on_host, allocation->size);
}

void call_sites_note_gpu_use(const Allocation *allocation) {
    uintptr_t origin = origin_of(allocation);
    if (!origin)
        return;
    RELAXED_STORE(origin_slot(allocation->start), 0);
    sites[origin % COUNT_OF(sites)].on_gpu = any_on_gpu = true;
    if (origin & KEPT_HOME)
        LOG_ONCE(LOG_WARN,
                 "a kernel slowly reads an array that was made %s memory, because %s; "
                 "UMSHIM_MEMORY=%s lets all arrays move",
                 kind_infos[chosen.host_kind].name,
                 session.start_rule.registers_memory ? "the program registers memory itself"
                                                     : "those before it were only copied",
                 kind_infos[chosen.kind].name);
}
