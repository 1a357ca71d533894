#include "shim/observe/profile.h"

#include "shim/observe/trace.h"

#define MOST_PROBES 16

bool profile_enabled;
Profile profile;

static _Atomic size_t live_bytes;

static void table_add(TallyTable *table, uintptr_t key, size_t bytes) {
    size_t home = hash_word(key, PROFILE_TABLE_BITS);
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        struct KeyedTally *slot = &table->slots[(home + probe) % COUNT_OF(table->slots)];
        uintptr_t seen = RELAXED_LOAD(&slot->key);
        if ((!seen && atomic_compare_exchange_strong(&slot->key, &seen, key)) || seen == key) {
            tally_add(&slot->tally, bytes);
            return;
        }
    }
}

void profile_request(size_t bytes) {
    tally_add(&profile.requests[floor_log2(bytes | 1)], bytes);
}

void profile_resize(size_t old_bytes, size_t new_bytes) {
    size_t live = atomic_fetch_add(&live_bytes, new_bytes - old_bytes) + new_bytes - old_bytes;
    peak_raise(&profile.peak_bytes, live);
    if (trace_enabled())
        trace_level("allocated", "bytes", live);
}

void profile_allocation(MemoryKind kind, size_t bytes, const void *caller, uint64_t began) {
    tally_add(&profile.served[kind], bytes);
    table_add(&profile.sites, (uintptr_t)caller, bytes);
    if (trace_enabled())
        trace_span("allocation", kind_infos[kind].name, began, bytes);
    profile_resize(0, bytes);
}

void profile_free(size_t bytes, uint64_t began) {
    if (trace_enabled())
        trace_span("allocation", "free", began, bytes);
    profile_resize(bytes, 0);
}

void profile_offload_copy(uintptr_t host, size_t bytes) {
    table_add(&profile.repeated_copies, host, bytes);
}

size_t profile_top(const TallyTable *table, size_t least_count, const struct KeyedTally **top,
                   size_t room) {
    size_t found = 0;
    for (size_t i = 0; i < COUNT_OF(table->slots); i++) {
        const struct KeyedTally *slot = &table->slots[i];
        if (!slot->key || slot->tally.count < least_count)
            continue;
        size_t place = found;
        for (; place && top[place - 1]->tally.bytes < slot->tally.bytes; place--)
            if (place < room)
                top[place] = top[place - 1];
        if (place < room)
            top[place] = slot;
        found = size_min(found + 1, room);
    }
    return found;
}

void profile_reset(void) {
    memset(&profile, 0, sizeof profile);
    profile.peak_bytes = live_bytes;
}
