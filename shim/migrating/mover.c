#include "shim/migrating/mover.h"

#include "shim/base/log.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/residency.h"
#include "shim/driver/events.h"
#include "shim/driver/submission.h"
#include "shim/migrating/cpu_side.h"
#include "shim/migrating/pieces.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"
#include "shim/process/dma.h"

/* For moves that are worth more than the usual patience, and for those that are needed. */
#define MOST_IN_VAIN (10 * SECOND)
#define PATIENCE_IN_NEED (30 * SECOND)

static Extent *_Atomic extents; /* Any thread adds at the head; only the mover removes. */
static atomic_bool sending, exiting;
static uint64_t waited_in_vain; /* since the GPU was last seen idle */

void mover_loop(void) {
    for (;;)
        worker_serve(&mover, 0);
}

void mover_adopt(Extent *extent) {
    extent->next = extents;
    while (!atomic_compare_exchange_weak(&extents, &extent->next, extent))
        continue;
}

static CUresult destroy(Errand *errand) {
    Extent *extent = errand->subject;
    Extent *before = extent;
    if (!atomic_compare_exchange_strong(&extents, &before, extent->next)) {
        while (before->next != extent)
            before = before->next;
        before->next = extent->next;
    }
    worker_call(&pager, cpu_side_forget, NULL, &(Move){extent->span});
    return extent_destroy(extent);
}

CUresult mover_destroy(Extent *extent) {
    return worker_call(&mover, destroy, extent, NULL);
}

static Extent *extent_at(uintptr_t address) {
    Extent *extent = extents;
    while (extent && !span_holds(extent->span, address))
        extent = extent->next;
    return extent;
}

static uint64_t left_of(uint64_t patience) {
    return patience - size_min(patience, waited_in_vain);
}

static CUresult pause_submissions(uint64_t wait, bool needed) {
    CUresult error = submissions_pause(clock_now() + wait, needed);
    if (!error || error == CUDA_ERROR_NOT_READY)
        waited_in_vain = error ? waited_in_vain + wait : 0;
    return error;
}

static CUresult pause_for(const Move *move) {
    if (move->for_copies)
        return submissions_pause(clock_now() + move->worth, false);
    uint64_t wait = size_max(left_of(MOVER_PATIENCE), size_min(move->worth, left_of(MOST_IN_VAIN)));
    return pause_submissions(move->needed ? PATIENCE_IN_NEED : wait, move->needed);
}

static bool is_safe_from_devices(const Move *move) {
    return !dma_forbids_moves(!move->for_copies && move->to != CU_DEVICE_CPU);
}

static bool is_any_away(Span span) {
    FOR_EACH_GRANULE (at, span)
        if (residency_of(at) != CU_DEVICE_CPU)
            return true;
    return false;
}

/* Splitting a piece sends it once more. */
static CUresult bring_home(Extent *extent, Move *move) {
    move->exact = move->exact && is_safe_from_devices(move);
    sending = move->exact;
    CUresult error = pieces_bring_home(extent, move);
    sending = false;
    return error;
}

static CUresult send(Extent *extent, Move *move) {
    sending = true;
    CUresult error = is_safe_from_devices(move) ? pieces_send(extent, move) : CUDA_SUCCESS;
    sending = false;
    return error;
}

static CUresult make_move(Errand *errand) {
    Move *move = &errand->move;
    Extent *extent = extent_at(move->span.start);
    bool homeward = move->to == CU_DEVICE_CPU;
    if (!extent ||
        (homeward ? !is_any_away(move->span) : exiting || !pieces_can_send(extent, move)))
        return CUDA_SUCCESS;
    /* Asked before a wait as well, which would be in vain. */
    if (!homeward && !submissions_all_done() && !is_safe_from_devices(move))
        return CUDA_SUCCESS;
    CUresult error = pause_for(move);
    if (error)
        return error;
    error = (homeward ? bring_home : send)(extent, move);
    submissions_resume();
    return error;
}

CUresult mover_move(Move *move) {
    /* Whoever marks an allocation as pinned and then asks here either finds a move under way, or
     * has its mark seen by the next. */
    if (move->to == CU_DEVICE_CPU && !sending && !is_any_away(move->span))
        return CUDA_SUCCESS;
    /* The GPU cannot become idle before this thread has gone on. */
    if (submission_is_mine())
        return CUDA_ERROR_NOT_READY;
    return worker_call(&mover, make_move, NULL, move);
}

static void note_swept(Extent *extent, Span span) {
    FOR_EACH_PIECE (piece, extent, span) {
        if (!piece->device)
            continue;
        residency_note_touch(piece->span);
        FOR_EACH_GRANULE (at, piece->span)
            residency_granule(at)->swept = true;
    }
}

CUresult mover_answer_touch(Errand *errand) {
    Move *move = &errand->move;
    Extent *extent = extent_at(move->span.start);
    CUresult error = pause_submissions(move->worth ? left_of(MOVER_PATIENCE) : 0, false);
    if (error == CUDA_ERROR_NOT_READY && move->worth &&
        allocation_any_marked(residency_granules((Span){move->span.start, move->span.start + 1}),
                              MARK_PLACED))
        LOG_ONCE(
            LOG_WARN,
            "the CPU uses memory that is on the GPU while a long kernel runs, so each sees the "
            "other's writes late; if they signal through memory, set UMSHIM_PREFETCH=never");
    if (error)
        return error;
    uint64_t began = clock_now();
    if (extent && span_size(move->span)) {
        if (!move->exact)
            note_swept(extent, move->span);
        error = bring_home(extent, move);
    }
    counter_add(COUNTER_RETURNED_BYTES, move->moved);
    if (move->moved && trace_enabled())
        trace_span("touch", "back to the host", began, move->moved);
    submissions_resume();
    return error;
}

static CUresult bring_all_home(Errand *errand) {
    CUresult error = residency_bytes_on_gpus() ? pause_for(&errand->move) : CUDA_ERROR_NOT_FOUND;
    if (error)
        return error;
    for (Extent *extent = extents; extent; extent = extent->next)
        pieces_bring_home(extent, &(Move){extent->span});
    submissions_resume();
    return CUDA_SUCCESS;
}

static void gather(void) {
    if (extents && !submission_is_mine())
        worker_call(&mover, bring_all_home, NULL, NULL);
}

/* The child's copy is made under locks that the driver's own allocations may need. */
ON_EVENT(forking, (void)) {
    gather();
}

/* Destructors run after the driver may have shut down. */
ON_EVENT(exiting, (void)) {
    exiting = true;
    gather();
}

ON_EVENT(forked, (void)) {
    extents = NULL;
}
