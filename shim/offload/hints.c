#include "shim/offload/hints.h"

#include "shim/base/options.h"
#include "shim/heap/source.h"
#include "shim/hostmem/address_kind.h"
#include "shim/offload/clause.h"
#include "shim/placement/requests.h"

/* A destination is the first member of its placement, and that of its hints. */
static CUstream find_stream(const Destination *destination) {
    return gomp_stream(((const Hints *)destination)->site);
}

static bool has_copy(const Placement *placement, uintptr_t address) {
    const Hints *hints = (const Hints *)placement;
    Allocation allocation;
    if (!allocation_find(address, &allocation))
        return false;
    for (size_t i = 0; i < hints->clauses->count; i++) {
        Clause clause = clause_at(hints->clauses, i);
        if (clause.role == ROLE_DATA && span_overlaps(clause.span, allocation_span(&allocation)))
            return true;
    }
    return gomp_has_copy(hints->site, (Span){address, address + 1});
}

Hints hints_begin(const Site *site, const Clauses *clauses) {
    Destination destination = {.device = site->device, true, .find_stream = find_stream};
    return (Hints){
        {destination, (uintptr_t)site->device, clauses ? has_copy : NULL}, site, clauses};
}

void hints_enter(Hints *hints, const Allocation *allocation, Span span) {
    if (span_size(span))
        placement_use_section(&hints->placement, allocation, span);
    else
        placement_use(&hints->placement, allocation);
}

/* Where the shim sees the CPU's touches, those fetch no more than is used. */
void hints_update(Hints *hints, const Allocation *allocation, Span span, bool to_device) {
    if (span_size(span) && kind_is(allocation->block->kind, DEMAND_PAGED) &&
        !(allocation->marks & (MARK_STEERED | MARKS_THAT_PIN)) &&
        option(OPTION_PREFETCH) != PREFETCH_NEVER)
        requests_move(&hints->placement.destination, allocation,
                      span_common(span, allocation_span(allocation)),
                      to_device ? hints->site->device : CU_DEVICE_CPU);
}

bool hints_are_wanted(void) {
    return source_holds(MOVES) && option(OPTION_PREFETCH) != PREFETCH_NEVER;
}

void hints_compute(const Site *site, const Clauses *given, const Clauses *kept) {
    Hints hints = hints_begin(site, kept);
    AddressSpace space = address_space();
    for (size_t i = 0; i < given->count; i++) {
        Clause clause = clause_at(given, i);
        if (clause.role == ROLE_DATA && clause_at(kept, i).kind == MAP_VALUE)
            continue; /* It is shared, and has had its hint. */
        uintptr_t pointer = clause_passed_pointer(&clause);
        Allocation allocation;
        if (allocation_find(pointer, &allocation))
            placement_use(&hints.placement, &allocation);
        else if (address_plausible(&space, pointer) && clause.kind != MAP_DEVICEPTR)
            placement_follow(&hints.placement, (Span){pointer, pointer});
        else if ((clause.role == ROLE_DATA || clause.role == ROLE_DESCRIPTOR ||
                  clause.kind == MAP_FIRSTPRIVATE) &&
                 span_size(clause.span) > sizeof pointer)
            placement_follow(&hints.placement, clause.span);
    }
}
