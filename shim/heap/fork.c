#include "shim/heap/fork.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/heap/adoption.h"
#include "shim/heap/arena.h"
#include "shim/heap/quarantine.h"
#include "shim/heap/registry.h"
#include "shim/heap/snapshot.h"
#include "shim/heap/startup.h"
#include "shim/heap/work.h"
#include "shim/observe/profile.h"
#include "shim/observe/trace.h"

static _Thread_local bool refused;

bool fork_was_refused(void) {
    return refused;
}

void fork_prepare(void) {
    Guard guard = guard_enter();
    arena_lock_all();
    registry_lock();
    refused = !snapshot_take();
    if (refused)
        log_line(LOG_ERROR, "cannot fork: there is no room, in memory or in TMPDIR, for the "
                            "child's copy of the large allocations");
    guard_leave(guard);
}

void fork_parent(void) {
    Guard guard = guard_enter();
    snapshot_discard();
    registry_unlock();
    arena_unlock_all(false);
    guard_leave(guard);
}

void fork_child(void) {
    Guard guard = guard_enter();
    trace_after_fork();
    startup_after_fork();
    if (refused)
        _exit(127);
    if (!snapshot_install())
        log_fatal("cannot give the forked child its copy of the large allocations");
    work_after_fork();
    adoption_after_fork();
    quarantine_after_fork();
    counters_reset();
    if (profile_enabled)
        profile_reset();
    registry_unlock();
    arena_unlock_all(true);
    guard_leave(guard);
}

bool fork_inherit(Block *block) {
    if (memory_driver_owned(block->kind))
        return false;
    registry_lock();
    block->inherited = !next.madvise(block->base, block->size, MADV_DOFORK);
    bool inherited = block->inherited;
    registry_unlock();
    return inherited;
}
