#include "shim/blocks/residency.h"

#include "cuda/devices.h"
#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/events.h"

#include <sys/mman.h>

#define LEAF_GRANULES ((size_t)1 << BLOCK_MAP_LEAF_BITS)
#define LEAF_SPAN (LEAF_GRANULES * GRANULE)

_Atomic uint64_t residency_epoch = 1;

static Granule *_Atomic leaves[1 << BLOCK_MAP_ROOT_BITS];
static _Atomic size_t granules_on[1 + MOST_DEVICES]; /* by place; the host's is not kept */

static Granule *_Atomic *leaf_of(uintptr_t address) {
    return &leaves[address / LEAF_SPAN % COUNT_OF(leaves)];
}

Granule *residency_granule(uintptr_t address) {
    return *leaf_of(address) + address / GRANULE % LEAF_GRANULES;
}

bool residency_add(Span span) {
    FOR_EACH_GRANULE (at, span) {
        Granule *leaf = *leaf_of(at) ? NULL : maps_create(LEAF_GRANULES * sizeof *leaf, 0);
        if (leaf && !atomic_compare_exchange_strong(leaf_of(at), &(Granule *){NULL}, leaf))
            munmap(leaf, LEAF_GRANULES * sizeof *leaf);
        if (!*leaf_of(at))
            return false;
        Granule *granule = residency_granule(at);
        granule->touched = granule->swept = granule->near_edge = granule->preferred = false;
        granule->steered = granule->backed = false;
        granule->early_returns = 0;
        granule->used_in = 0;
        granule->history = (History){0};
        granule->copies = (CopyAccount){0};
    }
    residency_set(span, CU_DEVICE_CPU);
    return true;
}

CUdevice residency_of(uintptr_t address) {
    return *leaf_of(address) ? residency_granule(address)->place - 1 : CU_DEVICE_CPU;
}

void residency_set(Span span, CUdevice device) {
    bool left_a_gpu = false;
    FOR_EACH_GRANULE (at, span) {
        uint8_t before = atomic_exchange(&residency_granule(at)->place, (uint8_t)(device + 1));
        granules_on[before]--;
        granules_on[device + 1]++;
        left_a_gpu |= before && before != device + 1;
    }
    if (left_a_gpu)
        residency_epoch++;
}

void residency_note_touch(Span span) {
    FOR_EACH_GRANULE (at, span)
        residency_granule(at)->touched = true;
    residency_epoch++;
}

size_t residency_bytes_on(CUdevice device) {
    return granules_on[device + 1] * GRANULE;
}

size_t residency_bytes_on_gpus(void) {
    size_t bytes = 0;
    for (CUdevice device = 0; device < MOST_DEVICES; device++)
        bytes += residency_bytes_on(device);
    return bytes;
}

uintptr_t residency_next_away(uintptr_t address, uintptr_t end) {
    while (address < size_min(end, COUNT_OF(leaves) * LEAF_SPAN)) {
        if (!*leaf_of(address))
            address = align_up(address + 1, LEAF_SPAN);
        else if (block_map_find(address) && residency_granule(address)->place)
            return address;
        else
            address += GRANULE;
    }
    return 0;
}

ON_EVENT(forked, (void)) {
    for (size_t place = 0; place < COUNT_OF(granules_on); place++)
        RELAXED_STORE(&granules_on[place], 0);
}
