#include "shim/hostmem/direction.h"

#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/heap/call_sites.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/table.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"

/* A copy between hosts is made as one row, which must be a valid pitch. */
#define LONGEST_ROW GIB

typedef enum { PAGED_AT_HOME, PAGED_FOR_GPU, PAGED_AS_HINTED, NOT_PAGED } Side;

/* The first answer stands, since an update of a graph may not change a side's type. */
static Side recorded_side(void) {
    static _Atomic Side first = NOT_PAGED;
    atomic_compare_exchange_strong(&first, &(Side){NOT_PAGED},
                                   kernels_use_host ? PAGED_AS_HINTED : PAGED_AT_HOME);
    return first;
}

static Side side_at(uintptr_t address, Direction direction) {
    Allocation allocation;
    if (!allocation_find(address, &allocation) || !kind_is(allocation.block->kind, DEMAND_PAGED))
        return NOT_PAGED;
    /* The GPU uses that where it is, so its copies overlap as those of pinned memory do. */
    if (table_find_registration((Span){address, address + 1}, &(Registration){0}))
        return direction.recorded ? PAGED_AS_HINTED : PAGED_FOR_GPU;
    if (allocation.marks & MARK_STEERED && !(allocation.marks & MARK_HOST_LOCKED))
        return PAGED_AS_HINTED;
    if (direction.recorded)
        return recorded_side();
    return residency_of(address) == CU_DEVICE_CPU ||
                   (!direction.placed && operations_of(allocation.block->kind)->is_at_hand(address))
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

Route direction_route(Direction direction, uintptr_t to, uintptr_t from, size_t *bytes) {
    if (!direction.named || !kind_is(chosen.kind, DEMAND_PAGED))
        return ROUTE_AS_CALLED;
    /* A graph cannot be updated from one kind of memory to another. */
    if (!direction.recorded) {
        note_copied(to, from);
        note_copied(from, to);
    }
    Side target = side_at(to, direction);
    Side source = side_at(from, direction);
    if (target >= PAGED_AS_HINTED && source >= PAGED_AS_HINTED)
        return ROUTE_AS_CALLED;
    /* The driver must be left to refuse a pointer that is wrongly named as the device's. */
    if ((direction.named == ROUTE_UPLOAD && target == NOT_PAGED && is_on_host(target, to)) ||
        (direction.named == ROUTE_DOWNLOAD && source == NOT_PAGED && is_on_host(source, from)))
        return ROUTE_AS_CALLED;
    if (target != NOT_PAGED && !direction.recorded)
        *bytes = run_in_one_place(to, *bytes);
    if (source != NOT_PAGED && !direction.recorded)
        *bytes = run_in_one_place(from, *bytes);
    if (target != PAGED_AT_HOME && source != PAGED_AT_HOME)
        return ROUTE_BY_GPU;
    if (!is_on_host(target, to))
        return ROUTE_UPLOAD;
    if (!is_on_host(source, from))
        return ROUTE_DOWNLOAD;
    *bytes = size_min(*bytes, LONGEST_ROW);
    return ROUTE_BY_CPU;
}

static uintptr_t address_of(const CUmemcpy3DSide *side) {
    if (side->type == CU_MEMORYTYPE_ARRAY)
        return 0;
    return side->type == CU_MEMORYTYPE_HOST ? (uintptr_t)side->host : side->device;
}

static bool name_side(CUmemcpy3DSide *side, const CUmemcpy3DSide *other, bool recorded) {
    uintptr_t address = address_of(side);
    if (side->type != CU_MEMORYTYPE_HOST && side->type != CU_MEMORYTYPE_UNIFIED)
        return false;
    if (!recorded)
        note_copied(address, address_of(other));
    Side place = side_at(address, (Direction){.recorded = recorded});
    int type = place == PAGED_AT_HOME ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_UNIFIED;
    if (place >= PAGED_AS_HINTED || side->type == type)
        return false;
    side->type = type;
    side->host = (void *)address;
    side->device = address;
    return true;
}

bool direction_name_sides(CUDA_MEMCPY3D *copy, bool recorded) {
    if (!kind_is(chosen.kind, DEMAND_PAGED))
        return false;
    bool changed = name_side(&copy->to, &copy->from, recorded);
    return name_side(&copy->from, &copy->to, recorded) || changed;
}

bool direction_is_host(uintptr_t address, uintptr_t other) {
    if (!kind_is(chosen.kind, DEMAND_PAGED))
        return false;
    note_copied(address, other);
    return side_at(address, (Direction){0}) == PAGED_AT_HOME;
}
