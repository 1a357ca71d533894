#include "shim/placement/placement.h"

#include "shim/base/options.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/events.h"
#include "shim/driver/submission.h"
#include "shim/heap/call_sites.h"
#include "shim/kinds/choice.h"
#include "shim/placement/pointers.h"
#include "shim/placement/policy.h"

#define NAME_BITS 12
#define MOST_PROBES 4
#define LONGEST_INTERVAL 255

/* An array that lacks room gives those that have it this many of its own uses to show that they
 * are still in use, and twice as many each time. */
#define FIRST_NOTICE 8

/* Following a large web of pointers may take this share of the time, once it takes long at all. */
#define FOLLOWING_SHARE 20
#define LONG_FOLLOWING (200 * MICROSECOND)

/* A cache: threads that race on an entry, or push it out, only cause a review more or less. */
typedef struct {
    _Alignas(64) _Atomic uintptr_t key;
    _Atomic uint64_t epoch;
    _Atomic uint32_t uses, interval;
    _Atomic uint32_t waits; /* submission_waits at its last use */
    atomic_bool needs_wait; /* a review can learn nothing until the program has waited */
    _Atomic uint32_t uses_short, notice;
    _Atomic uint64_t notice_epoch, not_before;
} Name;

static Name names[1 << NAME_BITS];
static _Atomic uint64_t latest_notice;

typedef struct {
    const Allocation *allocation; /* null if only its pointers count */
    Span span;
    bool named_before;
} Use;

static Name *find_name(uintptr_t key, bool *is_new) {
    size_t home = hash_word(key, NAME_BITS);
    Name *oldest = &names[home];
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        Name *name = &names[(home + probe) % COUNT_OF(names)];
        if (LIKELY(RELAXED_LOAD(&name->key) == key))
            return name;
        if (RELAXED_LOAD(&name->epoch) < RELAXED_LOAD(&oldest->epoch))
            oldest = name;
    }
    *is_new = true;
    return oldest;
}

static void claim(Name *name, uintptr_t key) {
    name->key = key;
    name->uses = name->interval = name->uses_short = name->notice = 0;
    name->notice_epoch = name->not_before = 0;
}

static bool any_has_copy(const Placement *placement, const Words *arrays) {
    for (size_t i = 0; placement->has_copy && i < arrays->count; i++)
        if (placement->has_copy(placement, arrays->words[i]))
            return true;
    return false;
}

bool placement_doubts(const Allocation *allocation) {
    return kind_is(chosen.kind, DEMAND_PAGED) &&
           (allocation->marks & (MARK_COPIED | MARK_PLACED)) == MARK_COPIED;
}

/* The pointers are read first, while their holder is still at home. A program that has copied some
 * of a struct's arrays itself has copied those that the kernel uses. */
static void place_all(const Placement *placement, Name *name, const Use *use, Review *review) {
    Words arrays = {0};
    uint64_t began = clock_now();
    pointers_follow(use->span, &arrays);
    uint64_t took = clock_now() - began;
    name->not_before = took > LONG_FOLLOWING ? began + FOLLOWING_SHARE * took : 0;

    Allocation each;
    if (use->allocation)
        policy_place(review, use->allocation, use->span, use->named_before);
    review->is_first = false;
    if (any_has_copy(placement, &arrays))
        arrays.count = 0;
    for (size_t i = 0; i < arrays.count; i++) {
        if (!allocation_find(arrays.words[i], &each) || each.marks & MARK_QUARANTINED ||
            placement_doubts(&each))
            continue;
        call_sites_note_gpu_use(&each);
        policy_place(review, &each, allocation_span(&each), each.marks & MARK_SECTIONED);
    }
    pointers_free(&arrays);
}

/* A new epoch has every name reviewed at its next use, which stamps the granules that are in use.
 */
static void give_notice(Name *name, const Review *review) {
    if (!review->short_of_room) {
        name->notice = 0;
    } else if (!name->notice || review->stale_below) {
        name->notice = name->notice ? (uint32_t)size_min((size_t)2 * name->notice, LONGEST_INTERVAL)
                                    : FIRST_NOTICE;
        name->uses_short = 0;
        latest_notice = name->notice_epoch = name->epoch = ++residency_epoch;
    }
}

NOINLINE static void review_name(Placement *placement, Name *name, const Use *use, Review review) {
    /* A name that let a notice pass would have its arrays taken for unused. */
    bool may_skip = !review.is_first && name->epoch >= latest_notice &&
                    option(OPTION_PREFETCH) != PREFETCH_ALWAYS &&
                    (!use->allocation || use->allocation->marks & MARK_PLACED);
    if (may_skip && name->not_before && clock_now() < name->not_before) {
        name->uses++;
        return;
    }
    int saved_errno = errno;
    review.uses = atomic_exchange(&name->uses, 1);
    name->uses_short += (uint32_t)review.uses;
    review.stale_below = name->notice && name->uses_short >= name->notice ? name->notice_epoch : 0;
    name->epoch = residency_epoch;
    if (!use->allocation || !placement->has_copy ||
        !placement->has_copy(placement, use->span.start))
        place_all(placement, name, use, &review);
    give_notice(name, &review);
    name->interval =
        review.changed ? 1 : (uint32_t)size_min((size_t)2 * name->interval + 1, LONGEST_INTERVAL);
    name->needs_wait = kind_is(chosen.kind, DEMAND_PAGED) && !review.incomplete;
    errno = saved_errno;
}

static void use_name(Placement *placement, const Use *use) {
    size_t policy = option(OPTION_PREFETCH);
    uintptr_t key = (use->span.start + (span_size(use->span) << 17)) ^ placement->user << 3;
    if (policy == PREFETCH_NEVER || key == placement->last_name)
        return;
    placement->last_name = key;
    bool is_new = false;
    Name *name = find_name(key, &is_new);
    uint32_t uses = RELAXED_LOAD(&name->uses);
    uint32_t waits = RELAXED_LOAD(&submission_waits);
    bool after_wait = is_new || waits != RELAXED_LOAD(&name->waits);
    bool due =
        is_new || policy == PREFETCH_ALWAYS ||
        (use->allocation && !(use->allocation->marks & MARK_PLACED)) ||
        RELAXED_LOAD(&name->epoch) != RELAXED_LOAD(&residency_epoch) ||
        (uses >= RELAXED_LOAD(&name->interval) && (after_wait || !RELAXED_LOAD(&name->needs_wait)));
    if (LIKELY(!due)) {
        RELAXED_STORE(&name->uses, uses + 1);
    } else if (moves_prepare(&placement->destination)) {
        if (is_new)
            claim(name, key);
        review_name(placement, name, use, (Review){&placement->destination, 0, is_new, after_wait});
    }
    RELAXED_STORE(&name->waits, waits);
}

void placement_use(Placement *placement, const Allocation *allocation) {
    if (UNLIKELY(!(allocation->marks & MARK_PLACED)))
        call_sites_note_gpu_use(allocation);
    if (kind_is(allocation->block->kind, MOVES))
        use_name(placement, &(Use){allocation, allocation_span(allocation),
                                   allocation->marks & MARK_SECTIONED});
    else
        placement_follow(placement, allocation_span(allocation));
}

void placement_use_section(Placement *placement, const Allocation *allocation, Span section) {
    call_sites_note_gpu_use(allocation);
    if (!kind_is(allocation->block->kind, MOVES)) {
        placement_follow(placement, section);
        return;
    }
    if (!span_contains(section, allocation_span(allocation)))
        allocation_mark(allocation, MARK_SECTIONED);
    use_name(placement, &(Use){allocation, span_common(section, allocation_span(allocation))});
}

void placement_follow(Placement *placement, Span holder) {
    if (kind_is(chosen.kind, MOVES))
        use_name(placement, &(Use){NULL, holder});
}

/* Its granules may now make way, and a struct may come to point to another array. */
ON_EVENT(freed, (Span span)) {
    Block *block = block_map_find(span.start);
    if (!block || !kind_is(block->kind, MOVES))
        return;
    FOR_EACH_GRANULE (at, span) {
        residency_granule(at)->used_in = 0;
        residency_granule(at)->preferred = false;
    }
    residency_epoch++;
}
