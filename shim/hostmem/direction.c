#include "shim/hostmem/direction.h"

#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/heap/call_sites.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/table.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"

#define MOST_SCANNED (4 * KIB)

typedef enum { PAGED_AT_HOME, PAGED_FOR_GPU, PAGED_AS_HINTED, NOT_PAGED } Side;

static Side side_at(uintptr_t address, bool placed) {
    Allocation allocation;
    if (!allocation_find(address, &allocation) || !kind_is(allocation.block->kind, DEMAND_PAGED))
        return NOT_PAGED;
    /* The GPU uses that where it is, so its copies overlap as those of pinned memory do. */
    if (table_find_registration((Span){address, address + 1}, &(Registration){0}))
        return PAGED_FOR_GPU;
    if (allocation.marks & MARK_STEERED && !(allocation.marks & MARK_HOST_LOCKED))
        return PAGED_AS_HINTED;
    return residency_of(address) == CU_DEVICE_CPU ||
                   (!placed && operations_of(allocation.block->kind)->is_at_hand(address))
               ? PAGED_AT_HOME
               : PAGED_FOR_GPU;
}

static size_t run_in_one_place(uintptr_t start, size_t bytes) {
    uintptr_t end = align_up(start + 1, GRANULE);
    while (end < start + bytes && residency_of(end) == residency_of(start))
        end += GRANULE;
    return size_min(bytes, end - start);
}

static bool is_on_host(Side side, uintptr_t address) {
    return side == NOT_PAGED ? block_map_find(address) || reach_of(address) != IN_DEVICE_MEMORY
                             : side == PAGED_AT_HOME;
}

/* Memory that has been given the host's kind shows what its call is for too. */
static void note_copied(uintptr_t host, uintptr_t other) {
    Allocation allocation;
    if (allocation_find(host, &allocation) && !(allocation.marks & MARK_COPIED) &&
        !block_map_find(other) && (!other || reach_of(other) == IN_DEVICE_MEMORY) &&
        allocation_mark(&allocation, MARK_COPIED))
        call_sites_note_host_use(&allocation);
}

Route direction_route(uintptr_t to, uintptr_t from, size_t *bytes, bool placed) {
    if (!kind_is(chosen.kind, DEMAND_PAGED))
        return ROUTE_AS_CALLED;
    note_copied(to, from);
    note_copied(from, to);
    Side target = side_at(to, placed);
    Side source = side_at(from, placed);
    if (target >= PAGED_AS_HINTED && source >= PAGED_AS_HINTED)
        return ROUTE_AS_CALLED;
    if (target != NOT_PAGED)
        *bytes = run_in_one_place(to, *bytes);
    if (source != NOT_PAGED)
        *bytes = run_in_one_place(from, *bytes);
    if (target != PAGED_AT_HOME && source != PAGED_AT_HOME)
        return ROUTE_BY_GPU;
    if (!is_on_host(target, to))
        return ROUTE_UPLOAD;
    return is_on_host(source, from) ? ROUTE_BY_CPU : ROUTE_DOWNLOAD;
}

static uintptr_t address_of(const CUmemcpy3DSide *side) {
    if (side->type == CU_MEMORYTYPE_ARRAY)
        return 0;
    return side->type == CU_MEMORYTYPE_HOST ? (uintptr_t)side->host : side->device;
}

static void name_side(CUmemcpy3DSide *side, const CUmemcpy3DSide *other) {
    uintptr_t address = address_of(side);
    if (side->type != CU_MEMORYTYPE_HOST && side->type != CU_MEMORYTYPE_UNIFIED)
        return;
    note_copied(address, address_of(other));
    Side place = side_at(address, false);
    if (place >= PAGED_AS_HINTED)
        return;
    side->type = place == PAGED_AT_HOME ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_UNIFIED;
    side->host = (void *)address;
    side->device = address;
}

void direction_name_sides(CUDA_MEMCPY3D *copy) {
    if (!kind_is(chosen.kind, DEMAND_PAGED))
        return;
    name_side(&copy->to, &copy->from);
    name_side(&copy->from, &copy->to);
}

static bool holds_heap_pointer(const char *bytes, size_t size) {
    AddressSpace space = address_space();
    for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
        uintptr_t word = 0;
        memcpy(&word, bytes + at, sizeof word);
        if (address_plausible(&space, word) && block_map_find(word))
            return true;
    }
    return false;
}

/* Through Linux, since the source may be anything. What is on the GPU was looked at on its way. */
void direction_note_source(Span source) {
    if (!kind_is(chosen.kind, DEMAND_PAGED) || RELAXED_LOAD(&contents_untracked) ||
        residency_of(source.start) != CU_DEVICE_CPU ||
        (!block_map_find(source.start) && reach_of(source.start) == IN_DEVICE_MEMORY))
        return;
    char start[MOST_SCANNED];
    size_t size = size_min(span_size(source), sizeof start);
    int saved_errno = errno;
    if (!maps_read(start, source.start, size) || holds_heap_pointer(start, size))
        contents_lose_track();
    errno = saved_errno;
}
