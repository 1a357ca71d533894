#include "shim/offload/construct.h"

#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/heap/heap.h"
#include "shim/hostmem/reach.h"
#include "shim/offload/clause.h"

bool construct_is_candidate(const Clauses *clauses) {
    if (option(OPTION_OPENACC) == OPENACC_COPY)
        return false;
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        /* An attachment outlives a change of its pointer, so any may be one of the shim's. */
        if (block_map_find(clause.span.start) || block_map_find(clause.target) ||
            block_map_find(clause_passed_pointer(&clause)) || clause.role == ROLE_ATTACH ||
            clause.role == ROLE_DETACH)
            return presence_may_share();
    }
    return false;
}

static bool is_shared(uintptr_t address) {
    return presence_is_shared(address, NULL);
}

/* Separating one allocation can leave another that points to it needing the same. */
static void separate_where_needed(const Construct *construct) {
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < construct->given.count; i++) {
            Clause clause = clause_at(&construct->given, i);
            if (clause.role == ROLE_PRIVATE)
                continue;
            presence_catch_up(&construct->site, clause.span.start);
            bool points_to_copy = clause.target && !is_shared(clause.target) &&
                                  clause.role != ROLE_DETACH && construct->kind != CONSTRUCT_EXIT;
            if (points_to_copy || clause.role == ROLE_UNKNOWN)
                changed |= presence_separate(&construct->site, clause.span.start);
        }
    }
}

/* Kernels and host_data find their operands by position, so there a clause keeps its place. */
static bool keeps_positions(const Construct *construct) {
    return construct->kind == CONSTRUCT_COMPUTE || construct->kind == CONSTRUCT_REGION;
}

static void keep_as(Construct *construct, void *address, size_t size, unsigned kind) {
    Clauses *kept = &construct->kept;
    kept->addresses[kept->count] = address;
    kept->sizes[kept->count] = size;
    kept->kinds[kept->count++] = (unsigned short)kind;
}

static void keep(Construct *construct, size_t index) {
    const Clauses *given = &construct->given;
    keep_as(construct, given->addresses[index], given->sizes[index], given->kinds[index]);
}

static void keep_as_copy(Construct *construct, Span span, unsigned kind) {
    keep_as(construct, (void *)span.start, span_size(span), kind | MAP_POINTER_ALIGNED);
}

/* The kernel is given the host address. */
static void drop(Construct *construct, size_t index) {
    if (keeps_positions(construct))
        keep_as(construct, construct->given.addresses[index], 0, MAP_VALUE);
}

static void note_in_region(Construct *construct, Mapped mapped) {
    construct->region->dropped[construct->region->count++] = mapped;
}

static void share_data(Construct *construct, size_t index, const Allocation *allocation,
                       uintptr_t structure) {
    const Site *site = &construct->site;
    Clause clause = clause_at(&construct->given, index);
    unsigned alignment = construct->given.kinds[index] & 0xff00U;
    Mapped mapped = {
        .span = clause.span,
        .kind = (unsigned short)(alignment | (clause_copies_from(&clause) ? MAP_FROM : MAP_ALLOC)),
        .structure = structure,
        .structured = construct->kind == CONSTRUCT_REGION,
    };
    unsigned copies = 0;
    drop(construct, index);
    reach_note_host_use();
    if (clause.kind == MAP_USE_DEVICE || clause.kind == MAP_USE_DEVICE_IF_PRESENT)
        return;

    if (construct->kind == CONSTRUCT_UPDATE) {
        copies = clause.role == ROLE_DATA;
        data_regions_wait_as_a_copy(site);
        if (copies)
            hints_update(&construct->hints, allocation, clause.span, clause_copies_to(&clause));
    } else if (construct->kind == CONSTRUCT_EXIT) {
        if (presence_leave(site, &mapped, clause.forced || clause.kind == MAP_DELETE)) {
            copies = clause_copies_from(&clause);
            data_regions_wait_as_a_copy(site);
        }
    } else {
        bool computes = construct->kind == CONSTRUCT_COMPUTE;
        if (!presence_holds(site, clause.span))
            copies =
                clause_copies_to(&clause) + (unsigned)(computes && clause_copies_from(&clause));
        if (!computes)
            presence_enter(site, &mapped);
        if (mapped.structured && span_size(mapped.span))
            note_in_region(construct, mapped);
        if (clause.role == ROLE_DATA)
            hints_enter(&construct->hints, allocation, clause.span);
    }
    counter_add(COUNTER_SPARED_BYTES, copies * span_size(clause.span));
}

/* Whether the runtime has a device copy of `span`, or makes one for this construct. */
static bool will_have_copy(const Construct *construct, Span span) {
    for (size_t i = 0; i < construct->given.count; i++) {
        Clause other = clause_at(&construct->given, i);
        if (other.role == ROLE_DATA && span_contains(other.span, span))
            return true;
    }
    return gomp_has_copy(&construct->site, span);
}

static void refresh_later(Construct *construct, Span span) {
    construct->stale[construct->stale_count++] = span;
}

/* Whether a pointer needs no device address, since its host value is right on both sides. */
static bool is_settled(const Clause *pointer) {
    return is_shared(pointer->target) || (is_shared(pointer->span.start) && !pointer->target);
}

/* A descriptor that is not itself shared, of an array that is. Returns whether it was left out. */
static bool rewrite_descriptor(Construct *construct, size_t index, const Clause *descriptor,
                               const Clause *pointer) {
    bool entering = construct->kind != CONSTRUCT_EXIT && construct->kind != CONSTRUCT_UPDATE;
    bool copied = entering && will_have_copy(construct, descriptor->span);
    if (copied)
        refresh_later(construct, descriptor->span);
    /* A kernel reads a variable's descriptor, and entry and exit count on a member's holder. */
    bool read_by_kernel = construct->kind == CONSTRUCT_COMPUTE && pointer->role == ROLE_POINTER;
    if (read_by_kernel || (construct->kind == CONSTRUCT_ENTER && copied))
        keep_as_copy(construct, descriptor->span, MAP_TO);
    else if (construct->kind == CONSTRUCT_EXIT)
        keep(construct, index);
    else
        drop(construct, index);
    return construct->kind != CONSTRUCT_COMPUTE;
}

static void rewrite_attach(Construct *construct, size_t index, const Clause *clause,
                           bool described) {
    const Site *site = &construct->site;
    if (!is_settled(clause)) {
        presence_detach(site, clause->span.start, true);
        keep(construct, index);
        return;
    }
    drop(construct, index);
    bool shared = is_shared(clause->span.start);
    if (!shared && !will_have_copy(construct, clause->span))
        return;
    if (!shared && !described)
        refresh_later(construct, clause->span);
    if (construct->kind != CONSTRUCT_COMPUTE)
        presence_attach(site, clause->span.start, construct->given.sizes[index]);
    if (construct->kind == CONSTRUCT_REGION)
        note_in_region(construct, (Mapped){.span = clause->span, .kind = MAP_ATTACH});
}

static void rewrite_detach(Construct *construct, size_t index, const Clause *clause) {
    if (presence_detach(&construct->site, clause->span.start, clause->forced) ||
        is_shared(clause->span.start) || (is_settled(clause) && construct->site.openmp))
        drop(construct, index);
    else
        keep(construct, index);
}

/* A pointer to shared memory, or to an entry that was left out. */
static void rewrite_pointer(Construct *construct, size_t index, const Clause *clause,
                            bool described) {
    bool own_copy = !described && !is_shared(clause->span.start);
    bool refreshed = construct->kind == CONSTRUCT_UPDATE
                         ? clause->kind == MAP_ALWAYS_POINTER
                         : construct->kind != CONSTRUCT_EXIT && own_copy;
    if (refreshed && is_settled(clause) && will_have_copy(construct, clause->span))
        refresh_later(construct, clause->span);
    if (construct->kind == CONSTRUCT_COMPUTE && own_copy && clause->kind != MAP_ALWAYS_POINTER)
        keep_as_copy(construct, clause->span, MAP_TO);
    else
        drop(construct, index);
}

/* Any other clause. It may still hand a pointer to the kernel. */
static void rewrite_other(Construct *construct, size_t index, const Clause *clause) {
    uintptr_t pointer = construct->kind == CONSTRUCT_COMPUTE ? clause_passed_pointer(clause) : 0;
    keep(construct, index);
    if (is_shared(pointer)) {
        reach_note_host_use();
    } else if (clause->kind == MAP_DEVICEPTR && block_map_find(pointer)) {
        /* The program was given this as a device address, before the allocation was separated. */
        construct->substitutes[index] = gomp.acc_deviceptr((void *)pointer);
        if (construct->substitutes[index])
            construct->kept.addresses[index] = &construct->substitutes[index];
    }
}

/* What earlier entries say about the next one. */
typedef struct {
    uintptr_t structure;
    size_t members_left;
    Span descriptor; /* of a shared array */
    Span left_out;   /* a descriptor or pointer that the runtime will not map */
} Preceding;

static void rewrite_entry(Construct *construct, size_t index, Preceding *before) {
    Clause clause = clause_at(&construct->given, index);
    Clause following =
        index + 1 < construct->given.count ? clause_at(&construct->given, index + 1) : (Clause){0};
    bool member = before->members_left > 0;
    bool described = span_holds(before->descriptor, clause.span.start);
    before->members_left -= member;
    Allocation allocation;
    bool shared = presence_is_shared(clause.span.start, &allocation);

    if (clause.role == ROLE_STRUCT) {
        before->structure = clause.span.start;
        before->members_left = construct->given.sizes[index];
        (shared ? drop : keep)(construct, index);
    } else if (shared && (clause.role == ROLE_DATA || clause.role == ROLE_DESCRIPTOR)) {
        share_data(construct, index, &allocation, member ? before->structure : 0);
    } else if (member) {
        (is_shared(before->structure) ? drop : keep)(construct, index);
    } else if (clause.role == ROLE_DESCRIPTOR && clause_is_pointer(&following) &&
               is_settled(&following)) {
        before->descriptor = clause.span;
        if (rewrite_descriptor(construct, index, &clause, &following))
            before->left_out = clause.span;
    } else if (clause.role == ROLE_ATTACH) {
        rewrite_attach(construct, index, &clause, described);
    } else if (clause.role == ROLE_DETACH) {
        rewrite_detach(construct, index, &clause);
    } else if (clause.role == ROLE_POINTER &&
               (shared || is_settled(&clause) || span_holds(before->left_out, clause.target))) {
        rewrite_pointer(construct, index, &clause, described);
        if (!described && construct->kind != CONSTRUCT_COMPUTE)
            before->left_out = clause.span;
    } else {
        rewrite_other(construct, index, &clause);
    }
}

static void make_room(Construct *construct) {
    size_t count = construct->given.count;
    size_t most = 2 * count; /* Each entry may add a refresh. */
    construct->storage =
        next.malloc(most * (sizeof(void *) + sizeof(size_t) + sizeof(unsigned short)) +
                    count * (sizeof(Span) + sizeof(void *)));
    if (construct->kind == CONSTRUCT_REGION)
        construct->region = data_regions_keep(&construct->site, count);
    if (!construct->storage || (construct->kind == CONSTRUCT_REGION && !construct->region))
        log_fatal("out of memory for a construct's clauses"); /* So would libgomp be. */
    construct->stale = construct->storage;
    construct->substitutes = (void **)(construct->stale + count);
    construct->kept.count = 0;
    construct->kept.addresses = construct->substitutes + count;
    construct->kept.sizes = (size_t *)(construct->kept.addresses + most);
    construct->kept.kinds = (unsigned short *)(construct->kept.sizes + most);
}

void construct_rewrite(Construct *construct) {
    heap_register_early_blocks();
    construct->hints = hints_begin(&construct->site, NULL);
    make_room(construct);
    separate_where_needed(construct);
    Preceding before = {0};
    for (size_t i = 0; i < construct->given.count; i++)
        rewrite_entry(construct, i, &before);

    /* A kernel runs inside the runtime's call, so its refreshes must be clauses. They go last,
     * where they cannot shift the places that the runtime has planned for the others. */
    if (construct->kind == CONSTRUCT_COMPUTE) {
        for (size_t i = 0; i < construct->stale_count; i++)
            keep_as_copy(construct, construct->stale[i], MAP_ALWAYS_TO);
        construct->stale_count = 0;
    }
}

void construct_prepare(Construct *construct, bool is_candidate) {
    if (is_candidate)
        construct_rewrite(construct);
    if (construct_has_hints(construct))
        hints_compute(&construct->site, &construct->given, &construct->kept);
}

void construct_finish(Construct *construct) {
    if (!construct->storage)
        return;
    for (size_t i = 0; i < construct->stale_count; i++)
        gomp_refresh(&construct->site, construct->stale[i]);
    /* host_data returns its device addresses in the list. */
    if (construct->kind == CONSTRUCT_REGION)
        memcpy(construct->given.addresses, construct->kept.addresses,
               construct->given.count * sizeof(void *));
    next.free(construct->storage);
}
