#include "shim/report/findings.h"

#include "shim/base/lines.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/heap/heap.h"
#include "shim/heap/source.h"
#include "shim/hostmem/reach.h"
#include "shim/kinds/choice.h"
#include "shim/process/objects.h"

#include <stdio.h>

/* Fewer or smaller copies than this are a runtime's own arguments, or do not matter. */
#define REPEATED_FROM 8
#define REPEATED_LEAST_SIZE KIB

#define SMALL_HEAP_THAT_MATTERS (16 * MIB)

static void describe_start(Findings *findings) {
    findings->reason =
        *session.start_rule.reason ? session.start_rule.reason : "no large allocation was made";
    if (session_state == SESSION_RUNNING) {
        findings->start = session.started_early ? "early" : "program";
    } else if (session_state == SESSION_FAILED) {
        findings->start = "failed";
        findings->reason = session.obstacle.text;
    } else if (session_state == SESSION_FORKED) {
        findings->start = "forked";
        findings->reason = "the parent had started it";
    } else {
        findings->start = "never";
    }
}

static void name_function(SiteFinding *site, const char *symbol) {
    char *(*demangle)(const char *, char *, size_t *, int *) =
        next_symbol(RTLD_DEFAULT, "__cxa_demangle");
    char *readable =
        demangle && starts_with(symbol, "_Z") ? demangle(symbol, NULL, NULL, NULL) : NULL;
    snprintf(site->function, sizeof site->function, "%s", readable ? readable : symbol);
    next.free(readable); /* The report is made under a guard, so this is from the normal heap. */
}

static SiteFinding describe_site(const struct KeyedTally *entry) {
    SiteFinding site = {.library = "?", .count = entry->tally.count, .bytes = entry->tally.bytes};
    Object object = {0};
    Image image;
    bool loaded = objects_find((const void *)entry->key, &object);
    uintptr_t call =
        entry->key - object.bias - 1; /* The return address may be past the function. */
    snprintf(site.function, sizeof site.function, "%#zx", call);
    if (!loaded)
        return site;
    snprintf(site.library, sizeof site.library, "%s",
             *object.path ? file_name(object.path) : program_invocation_short_name);
    if (image_open(&image, *object.path ? object.path : THIS_PROGRAM)) {
        const char *symbol = image_function_at(&image, call);
        if (symbol)
            name_function(&site, symbol);
        image_close(&image);
    }
    return site;
}

/* A function that allocates in several places is one site. */
static void find_sites(Findings *findings) {
    const struct KeyedTally *top[8 * MOST_SITES];
    SiteFinding sites[COUNT_OF(top)];
    size_t found = profile_top(&profile.sites, 1, top, COUNT_OF(top));
    size_t count = 0;
    for (size_t i = 0; i < found; i++) {
        SiteFinding site = describe_site(top[i]);
        size_t at = 0;
        while (at < count && (strcmp(sites[at].function, site.function) != 0 ||
                              strcmp(sites[at].library, site.library) != 0))
            at++;
        if (at < count) {
            site.count += sites[at].count;
            site.bytes += sites[at].bytes;
        } else {
            count++;
        }
        for (; at && sites[at - 1].bytes < site.bytes; at--)
            sites[at] = sites[at - 1];
        sites[at] = site;
    }
    findings->site_count = size_min(count, MOST_SITES);
    memcpy(findings->sites, sites, findings->site_count * sizeof *sites);
}

static const char *place_of(uintptr_t address) {
    Object object;
    Block *block = block_map_find(address);
    if (block)
        return kind_infos[block->kind].name;
    return objects_find((const void *)address, &object) ? "static" : "small or stack";
}

static void find_repeats(Findings *findings) {
    const struct KeyedTally *top[MOST_REPEATS];
    size_t found = profile_top(&profile.repeated_copies, REPEATED_FROM, top, MOST_REPEATS);
    for (size_t i = 0; i < found; i++)
        if (top[i]->tally.bytes / top[i]->tally.count >= REPEATED_LEAST_SIZE)
            findings->repeats[findings->repeat_count++] = (RepeatFinding){
                top[i]->key, place_of(top[i]->key), top[i]->tally.count, top[i]->tally.bytes};
}

static bool add_reservation(const Mapping *mapping, void *total) {
    if (!mapping->protection)
        *(size_t *)total += mapping->end - mapping->start;
    return true;
}

static void advise(Findings *findings, const char *name, const char *value, const char *reason) {
    Advice *advice = &findings->advice[findings->advice_count++];
    snprintf(advice->setting, sizeof advice->setting, OPTION_PREFIX "%s=%s", name, value);
    advice->reason = reason;
}

static void advise_size(Findings *findings, const char *name, size_t bytes, const char *reason) {
    char value[32];
    size_t unit = bytes >= MIB ? MIB : KIB;
    snprintf(value, sizeof value, "%zu%c", (bytes + unit - 1) / unit, unit == MIB ? 'M' : 'K');
    advise(findings, name, bytes ? value : "0", reason);
}

static void advise_on_copies(Findings *findings) {
    bool on_heap = false;
    for (size_t i = 0; i < findings->repeat_count; i++)
        on_heap |= strcmp(findings->repeats[i].place, "static") != 0;
    if (option(OPTION_OPENACC) == OPENACC_SHARE || !on_heap)
        return;
    advise(findings, "OPENACC", "share",
           kind_is(chosen.kind, MOVES)
               ? "skips the repeated copies of heap data, if the code is right with -gpu=managed"
               : "skips the repeated copies of heap data, if the code is right with -gpu=managed "
                 "and each kernel reads its data once");
}

/* It names one that takes nine tenths of the bytes in small requests. */
static void advise_on_threshold(Findings *findings) {
    size_t top = floor_log2((option(OPTION_THRESHOLD) - 1) | 1);
    size_t total = 0;
    for (size_t i = 0; i <= top; i++)
        total += profile.requests[i].bytes;
    size_t lowest = 0;
    for (size_t left_out = 0;
         lowest < top && (left_out += profile.requests[lowest].bytes) < total / 10;)
        lowest++;
    if (size_min(total, reach_heap_bytes) > size_max(SMALL_HEAP_THAT_MATTERS, profile.peak_bytes) &&
        kind_is(chosen.kind, MOVES) && option(OPTION_THRESHOLD))
        advise_size(findings, "THRESHOLD", align_down((size_t)1 << lowest, KIB),
                    "lets the small blocks, which hold most of the data, move to the GPU, where "
                    "kernels read them faster");
}

static void find_advice(Findings *findings) {
    size_t locked = 0;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        locked += kind_is(kind, GPU_VISIBLE) ? source_peak(kind) : 0;
    if (fallback_tallies[FALLBACK_PIN_LIMIT].count)
        advise_size(findings, "PIN_LIMIT",
                    size_max(locked, profile.peak_bytes) +
                        size_min(fallback_tallies[FALLBACK_PIN_LIMIT].bytes,
                                 findings->peak_resident_bytes) +
                        128 * MIB,
                    "keeps all large allocations within the GPU's reach");
    if (counters[COUNTER_SHORTAGES] && option(OPTION_LIMIT) < size_min(VALUE_AUTO, VALUE_NONE))
        advise(findings, "LIMIT", "auto", "lets more of what kernels use move to the GPU");
    if (counters[COUNTER_RELEASES] >= 8 &&
        counters[COUNTER_POOL_MISSES] * 4 > counters[COUNTER_POOL_HITS])
        advise_size(findings, "RETAIN", profile.peak_bytes + profile.peak_bytes / 2 + 128 * MIB,
                    "stops blocks being given back and fetched again");
    advise_on_threshold(findings);
    advise_on_copies(findings);
    bool used_gpu = profile.launches || counters[COUNTER_COPIED_BYTES];
    if (session.started_early && !used_gpu)
        advise(findings, "START", "lazy", "saves starting CUDA, which this run did not use");
    if (!session.started_early && session.start_rule.uses_gpu && profile.launches &&
        kind_is(chosen.kind, MOVES) && profile.served[MEMORY_EARLY].count)
        advise(findings, "START", "eager",
               "lets the early allocations move to the GPU, if the program does not fork or pick "
               "GPUs first");
}

void findings_gather(Findings *findings) {
    static const char status[] = "/proc/self/status";
    *findings = (Findings){
        .virtual_bytes = lines_number(status, "VmSize:", 0) * KIB,
        .resident_bytes = lines_number(status, "VmRSS:", 0) * KIB,
        .peak_resident_bytes = lines_number(status, "VmHWM:", 0) * KIB,
    };
    maps_each(add_reservation, &findings->reserved_bytes);
    heap_live_bytes(findings->live);
    describe_start(findings);
    find_sites(findings);
    find_repeats(findings);
    if (session_running())
        find_advice(findings);
}
