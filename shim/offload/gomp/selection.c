#include "shim/offload/gomp/selection.h"

#include "shim/offload/gomp/attachments.h"

/* Whether it uses a device copy, and makes none. Without one it aborts, or hands over no pointer.
 */
static bool needs_copy(const Construct *construct, const Clause *clause) {
    if (clause->role != ROLE_DATA)
        return false;
    if (construct->kind == CONSTRUCT_UPDATE)
        return clause->forced || clause->must_be_present;
    return clause->must_be_present || clause->kind == MAP_USE_DEVICE ||
           clause->kind == MAP_IF_PRESENT ||
           (clause->kind == MAP_ZERO_LENGTH && construct->kind == CONSTRUCT_COMPUTE);
}

static bool is_in_list(const Clauses *clauses, uintptr_t address, const bool *picked) {
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        if (clause.role == ROLE_DATA && (!picked || picked[i]) &&
            share_meets(clause.span, (Span){address, address}))
            return true;
    }
    return false;
}

static bool pick_shared(const Clause *clause) {
    if (clause->role == ROLE_PRIVATE || clause->role == ROLE_UNKNOWN)
        return false;
    return share_covers(clause->span.start) || share_covers(clause->target);
}

/* The runtime's attach and use_device also find the mapping that ends where they point. */
static bool ends_a_copy(const Construct *construct, uintptr_t pointer) {
    Span before = {pointer - 1, pointer};
    return construct->maps(construct, before) || gomp_has_copy(&construct->site, before);
}

static bool is_stranded(const Construct *construct, const Clause *clause) {
    return share_in_place(construct, clause->span) &&
           !(clause->kind == MAP_USE_DEVICE && ends_a_copy(construct, clause->span.start));
}

static bool pick_stranded_pointer(const Construct *construct, const Clauses *clauses,
                                  const Clause *pointer, const bool *in_place) {
    if (!pointer->target)
        return false;
    if (pointer->role == ROLE_DETACH)
        return share_in_place(construct, pointer->span);
    return is_in_list(clauses, pointer->target, in_place) ||
           (pointer->role == ROLE_ATTACH &&
            share_in_place(construct, (Span){pointer->target, pointer->target}) &&
            !ends_a_copy(construct, pointer->target) &&
            !gomp_is_attached(&construct->site, pointer->span.start));
}

/* A struct's members keep their distances, so they stay together. */
static void pick_struct(const Clauses *clauses, size_t index, bool *in_place) {
    size_t last = size_min(index + clauses->sizes[index], clauses->count - 1);
    bool all = last > index;
    for (size_t i = index + 1; i <= last; i++)
        all &= in_place[i];
    memset(in_place + index, all, last + 1 - index);
}

static void pick_stranded(const Construct *construct, const Clauses *clauses, bool *in_place) {
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        in_place[i] = needs_copy(construct, &clause);
    }
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        in_place[i] = in_place[i] && is_stranded(construct, &clause);
    }
    for (size_t i = 0; i < clauses->count; i++)
        if (clause_at(clauses, i).role == ROLE_STRUCT)
            pick_struct(clauses, i, in_place);
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        if (clause_is_pointer(&clause))
            in_place[i] = pick_stranded_pointer(construct, clauses, &clause, in_place);
    }
}

/* A device address cannot be stored in a shared holder, where the host would find it. */
static void check_target(const Clauses *clauses, const Clause *pointer) {
    if (pointer->role != ROLE_DETACH && pointer->target && !share_covers(pointer->target) &&
        (pointer->kind == MAP_ATTACH || is_in_list(clauses, pointer->target, NULL)))
        share_warn(SHARE_STATIC_TARGET);
}

bool selection_make(const Construct *construct, const Clauses *clauses, bool *in_place) {
    pick_stranded(construct, clauses, in_place);
    bool any = false;
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        if (!in_place[i] && (in_place[i] = pick_shared(&clause)))
            check_target(clauses, &clause);
        if (clause.role == ROLE_DETACH && attachments_any())
            in_place[i] |= attachments_remove(&construct->site, clause.span.start, clause.forced);
        any |= in_place[i];
    }
    return any;
}
