#include "shim/offload/gomp/construct.h"

#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/offload/gomp/attachments.h"
#include "shim/offload/gomp/selection.h"

static bool is(const GompConstruct *construct, ConstructKind kind) {
    return construct->base.kind == kind;
}

static void keep_as(GompConstruct *construct, void *address, size_t size, unsigned kind) {
    Clauses *kept = &construct->kept;
    kept->addresses[kept->count] = address;
    kept->sizes[kept->count] = size;
    kept->kinds[kept->count++] = (unsigned short)kind;
}

static void keep(GompConstruct *construct, size_t index) {
    const Clauses *given = &construct->given;
    keep_as(construct, given->addresses[index], given->sizes[index], given->kinds[index]);
}

static void keep_as_copy(GompConstruct *construct, Span span, unsigned kind) {
    keep_as(construct, (void *)span.start, span_size(span), kind | MAP_POINTER_ALIGNED);
}

/* Kernels and host_data find their operands by position, and are given the host address there. */
static void drop(GompConstruct *construct, size_t index) {
    if (is(construct, CONSTRUCT_COMPUTE) || is(construct, CONSTRUCT_REGION))
        keep_as(construct, construct->given.addresses[index], 0, MAP_VALUE);
}

static void note_in_region(GompConstruct *construct, Dropped dropped) {
    if (is(construct, CONSTRUCT_REGION))
        construct->region->dropped[construct->region->count++] = dropped;
}

static void rewrite_data(GompConstruct *construct, size_t index, const Clause *clause) {
    drop(construct, index);
    if (clause->kind == MAP_USE_DEVICE || clause->kind == MAP_USE_DEVICE_IF_PRESENT) {
        share_hand_out(clause->span.start);
    } else if (clause->role == ROLE_DATA) {
        SharedData data = {clause->span, clause_copies_to(clause), clause_copies_from(clause),
                           is(construct, CONSTRUCT_EXIT) &&
                               (clause->forced || clause->kind == MAP_DELETE)};
        share_data(&construct->base, &data);
        note_in_region(construct, (Dropped){data});
    }
}

/* Whether the runtime has a device copy of `span`, or makes one for this construct. */
static bool will_have_copy(const GompConstruct *construct, Span span) {
    for (size_t i = 0; i < construct->given.count; i++) {
        Clause other = clause_at(&construct->given, i);
        if (other.role == ROLE_DATA && !construct->in_place[i] && span_contains(other.span, span))
            return true;
    }
    return gomp_has_copy(&construct->base.site, span);
}

static void refresh_later(GompConstruct *construct, Span span) {
    construct->stale[construct->stale_count++] = span;
}

/* A descriptor that is not itself used in place, of an array that is. Returns whether it was left
 * out. */
static bool rewrite_descriptor(GompConstruct *construct, size_t index, const Clause *descriptor,
                               const Clause *pointer) {
    bool copied = construct_enters(&construct->base) && will_have_copy(construct, descriptor->span);
    if (copied)
        refresh_later(construct, descriptor->span);
    /* A kernel reads a variable's descriptor, and entry and exit count on a member's holder. */
    bool read_by_kernel = is(construct, CONSTRUCT_COMPUTE) && pointer->role == ROLE_POINTER;
    if (read_by_kernel || (is(construct, CONSTRUCT_ENTER) && copied))
        keep_as_copy(construct, descriptor->span, MAP_TO);
    else if (is(construct, CONSTRUCT_EXIT))
        keep(construct, index);
    else
        drop(construct, index);
    return !is(construct, CONSTRUCT_COMPUTE);
}

static bool is_shared(Span span) {
    return share_covers(span.start);
}

static void rewrite_attach(GompConstruct *construct, size_t index, const Clause *clause,
                           bool described) {
    drop(construct, index);
    share_attach(clause->target);
    if (is_shared(clause->span) || !will_have_copy(construct, clause->span))
        return;
    if (!described)
        refresh_later(construct, clause->span);
    if (!is(construct, CONSTRUCT_COMPUTE))
        attachments_add(&construct->base.site, clause->span.start);
    note_in_region(construct, (Dropped){{clause->span}, true});
}

/* A pointer to what is used in place, or to an entry that was left out. */
static void rewrite_pointer(GompConstruct *construct, size_t index, const Clause *clause,
                            bool described) {
    bool own_copy = !described && !is_shared(clause->span);
    bool refreshed = is(construct, CONSTRUCT_UPDATE) ? clause->kind == MAP_ALWAYS_POINTER
                                                     : !is(construct, CONSTRUCT_EXIT) && own_copy;
    if (refreshed && construct->in_place[index] && will_have_copy(construct, clause->span))
        refresh_later(construct, clause->span);
    if (is(construct, CONSTRUCT_COMPUTE) && own_copy && clause->kind != MAP_ALWAYS_POINTER)
        keep_as_copy(construct, clause->span, MAP_TO);
    else
        drop(construct, index);
}

/* What earlier entries say about the next one. */
typedef struct {
    size_t members_left;
    Span descriptor; /* of an array that is used in place */
    Span left_out;   /* a descriptor or pointer that the runtime will not map */
} Preceding;

static void rewrite_entry(GompConstruct *construct, size_t index, Preceding *before) {
    Clause clause = clause_at(&construct->given, index);
    bool is_last = index + 1 == construct->given.count;
    Clause following = is_last ? (Clause){0} : clause_at(&construct->given, index + 1);
    bool in_place = construct->in_place[index];
    bool member = before->members_left > 0;
    bool described = span_holds(before->descriptor, clause.span.start);
    before->members_left -= member;

    if (clause.role == ROLE_STRUCT) {
        before->members_left = construct->given.sizes[index];
        (in_place ? drop : keep)(construct, index);
    } else if (in_place && !clause_is_pointer(&clause)) {
        rewrite_data(construct, index, &clause);
    } else if (member || clause.role == ROLE_DETACH) {
        (in_place ? drop : keep)(construct, index);
    } else if (clause.role == ROLE_DESCRIPTOR && clause_is_pointer(&following) &&
               construct->in_place[index + 1]) {
        before->descriptor = clause.span;
        if (rewrite_descriptor(construct, index, &clause, &following))
            before->left_out = clause.span;
    } else if (clause.role == ROLE_ATTACH && in_place) {
        rewrite_attach(construct, index, &clause, described);
    } else if (clause.role == ROLE_POINTER &&
               (in_place || span_holds(before->left_out, clause.target))) {
        rewrite_pointer(construct, index, &clause, described);
        if (!described && !is(construct, CONSTRUCT_COMPUTE))
            before->left_out = clause.span;
    } else {
        keep(construct, index);
    }
}

static void *allocate(void *room) {
    if (!room)
        log_fatal("out of memory for a construct's clauses"); /* So would libgomp be. */
    return room;
}

static void make_room(GompConstruct *construct) {
    size_t count = construct->given.count;
    size_t most = 2 * count; /* Each entry may add a refresh. */
    construct->storage = allocate(next.malloc(
        most * (sizeof(void *) + sizeof(size_t) + sizeof(unsigned short)) + count * sizeof(Span)));
    if (is(construct, CONSTRUCT_REGION))
        construct->region = allocate(data_regions_keep(&construct->base.site, count));
    construct->stale = construct->storage;
    construct->kept.count = 0;
    construct->kept.addresses = (void **)(construct->stale + count);
    construct->kept.sizes = (size_t *)(construct->kept.addresses + most);
    construct->kept.kinds = (unsigned short *)(construct->kept.sizes + most);
}

static void rewrite(GompConstruct *construct) {
    make_room(construct);
    Preceding before = {0};
    for (size_t i = 0; i < construct->given.count; i++)
        rewrite_entry(construct, i, &before);

    /* A kernel runs inside the runtime's call, so its refreshes must be clauses. They go last,
     * where they cannot shift the places that the runtime has planned for the others. */
    if (is(construct, CONSTRUCT_COMPUTE)) {
        for (size_t i = 0; i < construct->stale_count; i++)
            keep_as_copy(construct, construct->stale[i], MAP_ALWAYS_TO);
        construct->stale_count = 0;
    }
}

/* For a clause that the runtime is given. */
static void mind_attachments(const GompConstruct *construct, const Clause *clause) {
    const Site *site = &construct->base.site;
    if (!attachments_within(site, clause->span))
        return;
    if (clause->role == ROLE_ATTACH || !gomp_has_copy(site, clause->span))
        attachments_forget(site, clause->span);
    else if (!construct_enters(&construct->base) && clause_copies_from(clause))
        attachments_refresh(site, clause->span);
}

static bool is_attached(const GompConstruct *construct, Span holder) {
    for (size_t i = 0; i < construct->given.count; i++) {
        Clause other = clause_at(&construct->given, i);
        if (clause_is_pointer(&other) && other.span.start == holder.start)
            return true;
    }
    return gomp_has_copy(&construct->base.site, holder);
}

/* For a clause that the runtime is given. GCC's OpenACC translates a pointer only where a clause
 * names it, so alone a bare one would fault. */
static void hand_to_device(GompConstruct *construct, const Clause *clause) {
    uintptr_t word = is(construct, CONSTRUCT_COMPUTE) ? clause_passed_pointer(clause) : 0;
    bool is_private_copy = clause->kind == MAP_FIRSTPRIVATE && clause->span.start;
    if (word && share_pass_word(&construct->base, word) && !construct->base.site.openmp &&
        !is_attached(construct, clause->span))
        LOG_ONCE(
            LOG_WARN,
            "a region is handed the host's address of data that has a device copy, and may use "
            "the wrong one; add a present clause, or set UMSHIM_OPENACC=share");
    if (!word &&
        (clause->role == ROLE_DATA || clause->role == ROLE_DESCRIPTOR || is_private_copy) &&
        span_size(clause->span) >= sizeof word)
        share_pass_contents(&construct->base, clause->span,
                            clause_copies_to(clause) || is_private_copy);
}

static bool maps(const Construct *base, Span span) {
    const GompConstruct *construct = (const GompConstruct *)base;
    for (size_t i = 0; i < construct->given.count; i++) {
        Clause clause = clause_at(&construct->given, i);
        if ((clause.role == ROLE_DATA || clause.role == ROLE_DESCRIPTOR) &&
            !construct->in_place[i] && share_meets(clause.span, span))
            return true;
    }
    return false;
}

void construct_prepare(GompConstruct *construct) {
    bool in_place[construct->given.count + 1];
    construct->in_place = in_place;
    construct->base.maps = maps;
    bool any = selection_make(&construct->base, &construct->given, in_place);
    for (size_t i = 0; attachments_any() && i < construct->given.count; i++) {
        Clause clause = clause_at(&construct->given, i);
        if (!in_place[i] && clause.role != ROLE_PRIVATE)
            mind_attachments(construct, &clause);
    }
    if (any)
        rewrite(construct);
    for (size_t i = 0; i < construct->given.count; i++) {
        Clause clause = clause_at(&construct->given, i);
        if (!in_place[i])
            hand_to_device(construct, &clause);
    }
    construct->in_place = NULL;
}

void construct_finish(GompConstruct *construct) {
    if (!construct->storage)
        return;
    for (size_t i = 0; i < construct->stale_count; i++)
        gomp_refresh(&construct->base.site, construct->stale[i]);
    /* host_data returns its device addresses in the list. */
    if (is(construct, CONSTRUCT_REGION))
        memcpy(construct->given.addresses, construct->kept.addresses,
               construct->given.count * sizeof(void *));
    next.free(construct->storage);
}
