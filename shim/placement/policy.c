#include "shim/placement/policy.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/driver/submission.h"
#include "shim/kinds/operations.h"
#include "shim/observe/counters.h"
#include "shim/placement/eviction.h"
#include "shim/placement/history.h"
#include "shim/process/dma.h"

static Lock lock = LOCK_OF(HISTORY);

typedef struct {
    Review *review;
    MemoryKind kind;
    Span span;
    bool pinned; /* the program needs it at home */
    bool afresh; /* to be sent even where its granules are on the GPU already */
    bool named_before;
    bool left_out; /* a part cannot go, and the driver must not take it there either */
} Array;

typedef enum { LEAVE, SEND, BRING_HOME, STEER_HOME, STEER_BACK } Step;

static bool is_skipped(const Array *array, const Granule *granule) {
    return array->named_before && !granule->used_in;
}

/* A kind that cannot see the CPU's touches takes a granule for touched if any part is on the host.
 * That says nothing until the program has waited for the prefetch. */
static bool take_touch(const Array *array, Granule *granule) {
    return RELAXED_LOAD(&granule->touched) && atomic_exchange(&granule->touched, false) &&
           (!kind_is(array->kind, DEMAND_PAGED) ||
            granule->history.sent_after != RELAXED_LOAD(&submission_waits));
}

static void update_histories(const Array *array) {
    Review *review = array->review;
    size_t touched = 0;
    FOR_EACH_GRANULE (at, array->span)
        touched += residency_granule(at)->touched ? GRANULE : 0;
    uint64_t round_trip = history_round_trip(size_max(touched, GRANULE));
    /* Evenly, or a last granule that is barely filled would never pay. */
    uint64_t work = review->uses * span_size(array->span) /
                    (span_size(residency_granules(array->span)) / GRANULE);
    uint64_t now = clock_now();
    uint64_t epoch = residency_epoch;

    lock_spinning(&lock);
    FOR_EACH_GRANULE (at, array->span) {
        Granule *granule = residency_granule(at);
        History *history = &granule->history;
        CUdevice place = residency_of(at);
        if (is_skipped(array, granule) ||
            (place != CU_DEVICE_CPU && place != review->destination->device))
            continue;
        bool was_held = history->hold;
        bool was_touched = take_touch(array, granule);
        RELAXED_STORE(&granule->used_in, epoch);
        RELAXED_STORE(&granule->loans, 0);
        history_update(history, work, was_touched ? round_trip : 0, now);
        if (was_touched)
            granule->near_edge = history->strikes && touched <= span_size(array->span) / 4;
        else if (place != CU_DEVICE_CPU && history->work >= round_trip)
            history->strikes = 0;
        if (option(OPTION_PREFETCH) == PREFETCH_ALWAYS || granule->preferred)
            history->hold = 0;
        if (place == CU_DEVICE_CPU && !history->hold) {
            history_start_stay(history, now);
            history->sent_after = RELAXED_LOAD(&submission_waits);
        }
        counter_add(COUNTER_HOLDS, history->hold && !was_held);
        review->changed |= (history->hold != 0) != was_held;
    }
    lock_release(&lock);
}

/* Needs the lock. */
static Step step_for(const Array *array, uintptr_t at, Step stage) {
    const Granule *granule = residency_granule(at);
    bool held = granule->history.hold || array->pinned;
    CUdevice place = residency_of(at);
    if (is_skipped(array, granule))
        return LEAVE;
    if (stage >= STEER_HOME) {
        bool stays = held || (array->left_out && place == CU_DEVICE_CPU);
        return stays == granule->steered ? LEAVE : stays ? STEER_HOME : STEER_BACK;
    }
    if (held)
        return place == CU_DEVICE_CPU ? LEAVE : BRING_HOME;
    return place != array->review->destination->device || array->afresh ? SEND : LEAVE;
}

/* The first granules of `*rest` that need `step`. Moves the start of `*rest` past them. */
static Span next_run(const Array *array, Span *rest, Step step) {
    lock_spinning(&lock);
    while (rest->start < rest->end && step_for(array, rest->start, step) != step)
        rest->start += GRANULE;
    Span run = {rest->start, rest->start};
    for (; run.end < rest->end && step_for(array, run.end, step) == step; run.end += GRANULE)
        if (step >= STEER_HOME)
            residency_granule(run.end)->steered = step == STEER_HOME;
    lock_release(&lock);
    rest->start = run.end;
    return run;
}

static size_t bytes_elsewhere(Span span, CUdevice device) {
    size_t bytes = 0;
    FOR_EACH_GRANULE (at, span)
        bytes += residency_of(at) != device ? GRANULE : 0;
    return bytes;
}

static bool make_move(const Array *array, Move move) {
    Review *review = array->review;
    /* Twice, so that a program which never waits for its queue is caught up with. */
    move.worth = 2 * history_link_time(review->uses * span_size(move.span));
    CUresult error = moves_make(review->destination, array->kind, &move);
    review->changed |= move.moved > 0;
    return !error;
}

static void send(Array *array, Span run) {
    Review *review = array->review;
    Destination *destination = review->destination;
    /* It is taken from another GPU only once that has stopped using it. */
    eviction_from_other_gpus(destination, run, review->stale_below);
    FOR_EACH_GRANULE (at, run)
        if (residency_of(at) != CU_DEVICE_CPU && residency_of(at) != destination->device) {
            review->short_of_room = review->incomplete = true;
            run.end = at;
        }
    size_t needed = bytes_elsewhere(run, destination->device);
    /* A kind that the shim moves asks for itself, at the last moment. */
    if (needed && kind_is(array->kind, DEMAND_PAGED) && dma_forbids_moves(true)) {
        review->incomplete = array->left_out = true;
        return;
    }
    if (needed > moves_room(destination))
        eviction_make_room(destination, needed, review->stale_below);
    size_t room = moves_room(destination);
    review->short_of_room |= needed > room;
    array->left_out |= needed > room;
    counter_add(COUNTER_SHORTAGES, needed > room);
    if (span_size(run) && (room || !needed))
        make_move(array, (Move){span_common(run, array->span), destination->device, .room = room});
    review->incomplete |= bytes_elsewhere(run, destination->device) > 0;
}

static void take_step(Array *array, Span run, Step step) {
    if (step == SEND)
        send(array, run);
    else if (step == BRING_HOME)
        make_move(array, (Move){span_common(run, array->span), CU_DEVICE_CPU, .exact = true});
    else
        moves_steer(array->review->destination, array->kind, run, step == STEER_HOME);
}

void policy_place(Review *review, const Allocation *allocation, Span span, bool named_before) {
    MemoryKind kind = allocation->block->kind;
    bool demand_paged = kind_is(kind, DEMAND_PAGED);
    bool pinned = allocation->marks & (MARKS_THAT_PIN | MARK_STEERED);
    if (!kind_is(kind, MOVES) || (pinned && demand_paged))
        return;
    /* A prefetch takes only the array's own part of a granule. */
    bool is_first_use = allocation_mark(allocation, MARK_PLACED);
    bool is_new = is_first_use || review->is_first;
    bool afresh =
        demand_paged && !named_before && (is_new || option(OPTION_PREFETCH) == PREFETCH_ALWAYS);
    Array array = {review, kind, span, pinned, afresh, named_before};

    /* What was sent of a granule that a new array shares was a neighbour's part. */
    Span own = is_new && allocation->block->chunk_index
                   ? (Span){align_up(span.start, GRANULE), align_down(span.end, GRANULE)}
                   : span;
    if (demand_paged && review->after_wait && own.start < own.end)
        operations_of(kind)->notice_touches(own);
    update_histories(&array);
    /* Sending may take a held granule along with its piece, so bringing home comes after it. */
    static const Step steps[] = {SEND, BRING_HOME, STEER_HOME, STEER_BACK};
    for (size_t i = 0; i < COUNT_OF(steps) && (demand_paged || steps[i] < STEER_HOME); i++)
        for (Span rest = residency_granules(span), run;
             span_size(run = next_run(&array, &rest, steps[i]));)
            take_step(&array, run, steps[i]);
    if (is_first_use && array.left_out && review->short_of_room) {
        tally_add(&fallback_tallies[FALLBACK_LIMIT], allocation->size);
        LOG_ONCE(LOG_INFO, "the GPU has no room, within UMSHIM_LIMIT, for all that kernels use; "
                           "they read the rest slowly, from the host");
    }
}

void policy_start_afresh(Span span) {
    uint64_t now = clock_now();
    lock_spinning(&lock);
    FOR_EACH_GRANULE (at, span) {
        Granule *granule = residency_granule(at);
        granule->touched = false;
        granule->history.hold = granule->history.strikes = 0;
        history_start_stay(&granule->history, now);
    }
    lock_release(&lock);
}
