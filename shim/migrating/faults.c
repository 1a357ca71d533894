#include "shim/migrating/faults.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/submission.h"
#include "shim/migrating/landing.h"
#include "shim/migrating/loans.h"
#include "shim/migrating/mover.h"
#include "shim/migrating/userfault.h"

#include <unistd.h>

#define MOST_FAULTS 1024

/* Borrowing this much of a piece costs about what bringing it home does. Near an array's edge the
 * CPU may borrow more, so that placement learns exactly which part it wants. */
#define ENOUGH_BORROWED MIB
#define ENOUGH_NEAR_AN_EDGE (12 * MIB)

/* More loans than a granule has units, with no launch naming it: the policy will not act. */
#define LOANS_UNWATCHED 48

/* A sweep that has come this far brings so many times as much home ahead of it. */
#define SWEEP_FROM (16 * MIB)
#define SWEEP_AHEAD 64

/* The mover asks about the program's contexts, and a faulting thread may hold the lock of one. */
#define MOVER_OVERDUE (MOVER_PATIENCE + MOVER_PATIENCE / 2)

static _Atomic pid_t pager_thread;

/* From the listener to the pager. */
static uintptr_t reported[MOST_FAULTS];
static atomic_size_t reported_count, accepted_count;

typedef struct {
    uintptr_t address;
    bool has_waited;
} Fault;

static Fault faults[MOST_FAULTS];
static size_t fault_count;

static Errand question;   /* to the mover */
static uint64_t asked_at; /* 0 while there is none */

/* It waits for nothing else, since the pager's own remapping waits for it. */
static void listen(void) {
    for (;;) {
        pid_t thread = 0;
        uintptr_t address = userfault_next(&thread);
        if (thread == pager_thread)
            log_fatal("the driver needs the data at %#zx in order to fetch it from the GPU; set "
                      "UMSHIM_PREFETCH=never",
                      address);
        if (reported_count - accepted_count == MOST_FAULTS) {
            userfault_wake(loans_unit(address)); /* It will fault again. */
            continue;
        }
        reported[reported_count % MOST_FAULTS] = address;
        reported_count++;
        worker_ring(&pager);
    }
}

static size_t swept_before(uintptr_t address, Span block) {
    uintptr_t start = address = align_down(address, GRANULE);
    while (start > block.start && residency_of(start - GRANULE) == CU_DEVICE_CPU &&
           residency_granule(start - GRANULE)->swept)
        start -= GRANULE;
    return address - start;
}

/* What should come home for this touch. Its span is empty if a loan will do. */
static Move move_for(uintptr_t address) {
    Allocation allocation;
    const Block *owner = block_map_find(address);
    if (!owner)
        return (Move){{address, address}};
    Span block = block_span(owner);
    size_t swept = swept_before(address, block);
    if (swept >= SWEEP_FROM && allocation_find(address, &allocation))
        return (Move){span_common((Span){address, address + SWEEP_AHEAD * swept},
                                  allocation_span(&allocation))};
    uintptr_t piece = block.start + align_down(address - block.start, LARGEST_PIECE);
    size_t enough = residency_granule(address)->near_edge ? ENOUGH_NEAR_AN_EDGE : ENOUGH_BORROWED;
    bool wanted = allocation_any_marked(loans_unit(address), MARKS_THAT_PIN) ||
                  loans_bytes_in((Span){piece, piece + LARGEST_PIECE}) >= enough;
    bool unwatched = !wanted && residency_granule(address)->loans >= LOANS_UNWATCHED;
    return (Move){{address, address + (wanted || unwatched)}, .exact = unwatched};
}

static void ask_mover(Move move, bool may_wait) {
    if (asked_at)
        return;
    asked_at = clock_now();
    move.to = CU_DEVICE_CPU;
    move.worth = may_wait;
    question = (Errand){mover_answer_touch, .move = move, .tell = &pager};
    worker_post(&mover, &question);
}

/* After a refusal, none of the faults would fare better. */
static void collect_answer(void) {
    if (!asked_at || sem_trywait(&question.done))
        return;
    asked_at = 0;
    for (Fault *each = faults; each < faults + fault_count; each++)
        each->has_waited |=
            question.move.worth && (question.result || each->address == question.move.span.start);
}

/* Returns false if it has to wait for the mover. */
static bool answer(const Fault *fault) {
    Span unit = loans_unit(fault->address);
    if (residency_of(unit.start) == CU_DEVICE_CPU || loans_bytes_in(unit)) {
        userfault_wake(unit);
        return true;
    }
    Move wanted = move_for(fault->address);
    bool may_wait = !fault->has_waited && !submissions_in_progress() &&
                    (!asked_at || clock_now() < asked_at + MOVER_OVERDUE);
    if (may_wait && (span_size(wanted.span) || !submissions_all_done())) {
        ask_mover(wanted, true);
        return false;
    }
    loans_lend(fault->address);
    if (span_size(wanted.span) && !fault->has_waited)
        ask_mover(wanted, false);
    return true;
}

static void answer_faults(void) {
    collect_answer();
    for (; accepted_count < reported_count && fault_count < MOST_FAULTS; accepted_count++)
        faults[fault_count++] = (Fault){reported[accepted_count % MOST_FAULTS]};
    size_t kept = 0;
    for (size_t i = 0; i < fault_count; i++)
        if (!answer(&faults[i]))
            faults[kept++] = faults[i];
    fault_count = kept;
}

static void page(void) {
    pager_thread = gettid();
    for (;;) {
        uint64_t deadline = loans_expire();
        if (fault_count || accepted_count < reported_count)
            deadline = clock_now() + MILLISECOND;
        worker_serve(&pager, deadline);
        answer_faults();
    }
}

CUresult faults_start(void) {
    static WorkerThread threads[] = {
        {"umshim-listener", listen}, {"umshim-pager", page}, {"umshim-mover", mover_loop}};
    static Lock lock = LOCK_OF(PAGER_START);
    static size_t started;

    lock_take(&lock);
    CUresult error = CUDA_SUCCESS;
    if (!started) {
        if (!(error = landing_open()))
            error = link_open();
        worker_init(&pager);
        worker_init(&mover);
    }
    bool ready = !error && userfault_open();
    while (ready && started < COUNT_OF(threads))
        started += ready = workers_start(&threads[started]);
    lock_release(&lock);
    return error || ready ? error : CUDA_ERROR_OUT_OF_MEMORY;
}
