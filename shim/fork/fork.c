#include "shim/fork/fork.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/quiet.h"
#include "shim/blocks/blocks.h"
#include "shim/driver/events.h"
#include "shim/driver/session.h"
#include "shim/fork/snapshot.h"
#include "shim/heap/arena.h"
#include "shim/heap/early_blocks.h"
#include "shim/heap/quarantine.h"
#include "shim/hostmem/table.h"
#include "shim/observe/profile.h"
#include "shim/observe/trace.h"

#include <signal.h>
#include <sys/single_threaded.h>

static _Thread_local bool locked, refused;
static _Thread_local sigset_t signal_mask;

bool fork_was_refused(void) {
    return refused;
}

static void lock_heap(void) {
    /* A handler that ran in the child before the snapshot is in place would find holes. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &signal_mask);
    arena_lock_all();
    blocks_lock();
}

static void unlock_heap(bool in_child) {
    blocks_unlock();
    arena_unlock_all(in_child);
    pthread_sigmask(SIG_SETMASK, &signal_mask, NULL);
}

void fork_prepare(void) {
    /* A lone thread may be forking from a signal handler, in the middle of its own malloc. It has
     * nothing to copy, since the driver starts threads. */
    refused = false;
    locked = !__libc_single_threaded || session_running();
    if (!locked)
        return;
    Guard guard = guard_enter();
    lock_heap();
    Quiet quiet;
    quiet_begin(&quiet);
    refused = !snapshot_take();
    quiet_end(&quiet);
    if (refused)
        log_line(
            LOG_ERROR,
            "cannot fork: there is no room, in memory or in TMPDIR, for the "
            "child's copy of the large allocations, or no way to read /proc for their guard pages");
    guard_leave(guard);
}

void fork_parent(void) {
    if (!locked)
        return;
    Guard guard = guard_enter();
    snapshot_discard();
    unlock_heap(false);
    guard_leave(guard);
}

void fork_child(void) {
    Guard guard = guard_enter();
    log_after_fork();
    table_after_fork();
    trace_after_fork();
    session_after_fork();
    if (refused)
        _exit(127);
    if (locked && !snapshot_install())
        log_fatal("cannot give the forked child its copy of the large allocations");
    counters_reset();
    if (profile_enabled)
        profile_reset();
    if (locked) {
        EMIT(forked);
        unlock_heap(true);
    }
    guard_leave(guard);
}

bool fork_inherit(Block *block) {
    if (kind_is(block->kind, DRIVER_OWNED))
        return false;
    blocks_lock();
    block->inherited = !next.madvise(block->base, block->size, MADV_DOFORK);
    bool inherited = block->inherited;
    blocks_unlock();
    return inherited;
}
