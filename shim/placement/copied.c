#include "shim/placement/copied.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/options.h"
#include "shim/base/system.h"
#include "shim/driver/host_time.h"
#include "shim/heap/call_sites.h"
#include "shim/kinds/operations.h"
#include "shim/placement/copy_account.h"
#include "shim/placement/eviction.h"
#include "shim/placement/history.h"
#include "shim/process/dma.h"

#define SHARE_OF_GPU 4

static Lock lock = LOCK_OF(COPY_ACCOUNTS);

/* Returns whether a part is on a GPU other than `device`. */
static bool look_at(Span span, CUdevice device, CopyFinding *finding) {
    bool elsewhere = false;
    FOR_EACH_GRANULE (at, span) {
        Granule *granule = residency_granule(at);
        CUdevice place = residency_of(at);
        bool touched = RELAXED_LOAD(&granule->touched) && atomic_exchange(&granule->touched, false);
        size_t bytes = span_size(span_common(span, (Span){at, at + GRANULE}));
        *(place == CU_DEVICE_CPU ? &finding->home : &finding->away) += bytes;
        finding->borrowed += touched && place != CU_DEVICE_CPU;
        elsewhere |= place != CU_DEVICE_CPU && place != device;
        RELAXED_STORE(&granule->used_in, RELAXED_LOAD(&residency_epoch));
    }
    return elsewhere;
}

/* The program may be sharing the GPU with others, which cannot have the shim give memory up. */
static size_t most_for_copies(CUdevice device) {
    size_t total = 0;
    if (option(OPTION_LIMIT) != VALUE_AUTO)
        return option(OPTION_LIMIT);
    cu.device_memory(&total, device);
    return total / SHARE_OF_GPU / system_local_ranks();
}

/* It takes only room that is free, and waits for the GPU no longer than one copy takes. */
static size_t send(Destination *destination, const Allocation *allocation, Span span, size_t home) {
    allocation_mark(allocation, MARK_WATCHED);
    call_sites_note_gpu_use(allocation);
    FOR_EACH_GRANULE (at, span)
        RELAXED_STORE(&residency_granule(at)->loans, 0);
    destination->most = most_for_copies(destination->device);
    if (home > moves_room(destination))
        eviction_make_room(destination, home, 0);
    Move move = {span, destination->device, .room = moves_room(destination),
                 .worth = history_link_time(home), .for_copies = true};
    if (move.room && !(kind_is(allocation->block->kind, DEMAND_PAGED) && dma_forbids_moves(false)))
        moves_make(destination, allocation->block->kind, &move);
    return move.moved;
}

bool copied_place(Destination *destination, Span span) {
    Allocation allocation;
    if (option(OPTION_PREFETCH) == PREFETCH_NEVER || !allocation_find(span.start, &allocation) ||
        allocation.marks & (MARK_PLACED | MARK_STEERED | MARKS_THAT_PIN))
        return false;
    MemoryKind kind = allocation.block->kind;
    bool demand_paged = kind_is(kind, DEMAND_PAGED);
    span = span_common(span, allocation_span(&allocation));
    /* There its ends share their granules with neighbours. */
    if (demand_paged && allocation.block->chunk_index)
        span = (Span){align_up(span.start, GRANULE), align_down(span.end, GRANULE)};
    if (!kind_is(kind, MOVES) || span.start >= span.end || !moves_prepare(destination))
        return false;

    CopyAccount *account = &residency_granule(span.start)->copies;
    CopyFinding finding = {.sees_touches = !demand_paged};
    lock_spinning(&lock);
    finding.quiet = copy_account_is_quiet(account, span_size(span), host_time_now());
    lock_release(&lock);
    if (demand_paged && !finding.quiet)
        operations_of(kind)->notice_touches(span);
    if (look_at(span, destination->device, &finding))
        return false;
    lock_spinning(&lock);
    bool sends = copy_account_enter(account, &finding);
    lock_release(&lock);
    return (sends && send(destination, &allocation, span, finding.home)) || finding.away;
}
