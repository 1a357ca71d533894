#include "shim/offload/share.h"

#include "shim/base/log.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/fence.h"
#include "shim/heap/heap.h"
#include "shim/heap/quarantine.h"
#include "shim/heap/source.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/small_heap.h"
#include "shim/offload/presence.h"
#include "shim/placement/requests.h"

#define MOST_EARLY_RETURNS 3

static bool find_reachable(uintptr_t address, Allocation *allocation) {
    if (!block_map_find(address))
        return false;
    heap_register_early_blocks();
    return allocation_find(address, allocation) && !(allocation->marks & MARK_QUARANTINED) &&
           kind_is(allocation->block->kind, GPU_VISIBLE);
}

bool share_reaches(uintptr_t address) {
    Allocation allocation;
    if (choice_leaves_alone())
        return reach_of(address) != IN_DEVICE_MEMORY;
    if (block_map_find(address))
        return find_reachable(address, &allocation);
    return reach_is_possible() && reach_of(address) != IN_DEVICE_MEMORY &&
           address_is_ordinary(address);
}

/* What a runtime or glibc allocates for the program is on the normal heap. */
bool share_covers(uintptr_t address) {
    if (share_is_total())
        return address;
    return share_is_on() && address && (block_map_find(address) || small_heap_holds(address)) &&
           share_reaches(address);
}

static void note_use(uintptr_t address, WordRole role) {
    bool in_block = block_map_find(address);
    if (in_block)
        reach_note_need(NEED_CERTAIN);
    if (in_block || (reach_word(address, reach_of(address), role) && role == WORD_POINTER))
        kernel_use_note(&kernels_use_host);
}

static bool has_copy(const Site *site, Span span) {
    return site->runtime->has_copy(site, span);
}

/* Data that is mapped in part is left to the runtime's own complaint. */
static bool is_stranded(const Construct *construct, Span span) {
    if (construct->maps(construct, span))
        return false;
    if (!span_size(span))
        return !has_copy(&construct->site, span);
    return !has_copy(&construct->site, (Span){span.start, span.start + 1}) &&
           !has_copy(&construct->site, (Span){span.end - 1, span.end});
}

bool share_in_place(const Construct *construct, Span span) {
    return share_covers(span.start) ||
           (span.start && is_stranded(construct, span) && share_reaches(span.start));
}

/* A destination is the first member of its placement, and that of its construct. */
static CUstream find_stream(const Destination *destination) {
    const Site *site = &((const Construct *)destination)->site;
    return site->runtime->stream(site);
}

static bool runtime_has_copy(const Placement *placement, uintptr_t address) {
    const Construct *construct = (const Construct *)placement;
    Allocation allocation;
    return !share_covers(address) && allocation_find(address, &allocation) &&
           (construct->maps(construct, allocation_span(&allocation)) ||
            has_copy(&construct->site, (Span){address, address + 1}));
}

static Placement *placement_of(Construct *construct, bool is_in_place) {
    Placement *placement = &construct->placement;
    if (!placement->destination.device_known) {
        placement->destination =
            (Destination){.device = construct->site.device, true, .find_stream = find_stream};
        placement->user = (uintptr_t)construct->site.device;
    }
    placement->has_copy = is_in_place ? NULL : runtime_has_copy;
    return placement;
}

/* Where the shim sees the CPU's touches, those fetch no more than is used. */
static void place_update(Construct *construct, const Allocation *allocation,
                         const SharedData *data) {
    if (span_size(data->span) && kind_is(allocation->block->kind, DEMAND_PAGED) &&
        !(allocation->marks & (MARK_STEERED | MARKS_THAT_PIN)) &&
        option(OPTION_PREFETCH) != PREFETCH_NEVER)
        requests_move(&placement_of(construct, true)->destination, allocation,
                      span_common(data->span, allocation_span(allocation)),
                      data->to ? construct->site.device : CU_DEVICE_CPU);
}

/* A large copyout goes home at once, rather than fault by fault. That hides whether the CPU wanted
 * it, so now and then it is left, and from then on until the CPU takes it. */
static void place_copyout(Construct *construct, const Allocation *allocation,
                          const SharedData *data) {
    Span span = span_common(data->span, allocation_span(allocation));
    if (span_size(span) < GRANULE || !kind_is(allocation->block->kind, DEMAND_PAGED))
        return;
    _Atomic uint8_t *returns = &residency_granule(span.start + span_size(span) / 2)->early_returns;
    if (*returns < MOST_EARLY_RETURNS) {
        ++*returns;
        place_update(construct, allocation, &(SharedData){span});
    }
}

static void place_entry(Construct *construct, const Allocation *allocation, Span span) {
    if (construct->kind == CONSTRUCT_COMPUTE && construct->site.runtime->launches_show_pointers)
        return;
    if (span_size(span))
        placement_use_section(placement_of(construct, true), allocation, span);
    else
        placement_use(placement_of(construct, true), allocation);
}

/* Whether the runtime would have made or ended a mapping, or updated one, and so have copied. */
static bool takes_effect(const Construct *construct, const SharedData *data) {
    const Site *site = &construct->site;
    switch (construct->kind) {
    case CONSTRUCT_UPDATE:
        return true;
    case CONSTRUCT_EXIT:
        return presence_leave(site, data->span, data->finalize);
    case CONSTRUCT_COMPUTE:
        return !presence_holds(site, data->span);
    default:
        return presence_enter(site, data->span);
    }
}

static unsigned count_copies(const Construct *construct, const SharedData *data) {
    bool copies_in = data->to && construct->kind != CONSTRUCT_EXIT;
    bool copies_out =
        data->from && construct->kind != CONSTRUCT_ENTER && construct->kind != CONSTRUCT_REGION;
    return (unsigned)copies_in + copies_out;
}

static bool places(void) {
    return source_holds(MOVES) && option(OPTION_PREFETCH) != PREFETCH_NEVER;
}

/* Programs count on that to wait for their async regions. */
static void wait_as_a_copy_would(const Construct *construct) {
    if (quarantine_active && construct->site.async == ASYNC_NONE)
        fence_wait_for_stream(CU_STREAM_LEGACY);
}

void share_data(Construct *construct, const SharedData *data) {
    Allocation allocation;
    if (construct_enters(construct))
        note_use(data->span.start, WORD_POINTER);
    if (!find_reachable(data->span.start, &allocation)) {
        if (construct->kind == CONSTRUCT_COMPUTE && places())
            placement_follow(placement_of(construct, true), data->span);
        else if (!construct_enters(construct))
            wait_as_a_copy_would(construct);
        return;
    }
    bool effective = !share_is_on() || takes_effect(construct, data);
    if (share_is_on() && effective)
        counter_add(COUNTER_SPARED_BYTES, count_copies(construct, data) * span_size(data->span));
    if (construct_enters(construct)) {
        place_entry(construct, &allocation, data->span);
        return;
    }
    if (effective)
        wait_as_a_copy_would(construct);
    if (construct->kind == CONSTRUCT_UPDATE)
        place_update(construct, &allocation, data);
    else if (effective && data->from)
        place_copyout(construct, &allocation, data);
}

void share_hand_out(uintptr_t address) {
    Allocation allocation;
    if (find_reachable(address, &allocation))
        allocation_mark(&allocation, MARK_DEVICE_ADDRESS);
    note_use(address, WORD_POINTER);
}

void share_attach(uintptr_t target) {
    note_use(target, WORD_POINTER);
}

bool share_pass_word(Construct *construct, uintptr_t word) {
    AddressSpace space = address_space();
    Allocation allocation;
    if (!address_plausible(&space, word))
        return false;
    bool in_block = allocation_find(word, &allocation);
    if (!in_block && reach_of(word) == IN_DEVICE_MEMORY)
        return false;
    Span target = {word, word};
    bool in_place = share_in_place(construct, target);
    if (in_place)
        note_use(word, WORD_ARGUMENT);
    if (places() && in_block)
        placement_use(placement_of(construct, false), &allocation);
    else if (places())
        placement_follow(placement_of(construct, false), target);
    return !in_place && word > ADDRESS_LARGEST_COUNT && has_copy(&construct->site, target);
}

void share_pass_contents(Construct *construct, Span span, bool uploads) {
    if (uploads)
        reach_scan(span);
    if (construct->kind == CONSTRUCT_COMPUTE && places())
        placement_follow(placement_of(construct, false), span);
}

void share_warn(const char *what) {
    LOG_ONCE(LOG_WARN, "%s, which cannot work while the heap is shared; set UMSHIM_OPENACC=auto",
             what);
}
