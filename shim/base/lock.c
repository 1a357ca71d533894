#include "shim/base/lock.h"

#include "shim/base/log.h"

enum { MANY = 1 };

static const struct {
    char name[16];
    unsigned traits;
} ranks[RANK_COUNT] = {
#define LOCK(name, traits) {#name, traits},
#include "shim/base/locks.def"
#undef LOCK
};

static _Thread_local short held[RANK_COUNT];

void rank_check_order(Rank rank) {
    for (Rank inner = rank + (ranks[rank].traits & MANY ? 1 : 0); inner < RANK_COUNT; inner++)
        if (held[inner])
            log_fatal("the lock %s is taken under %s", ranks[rank].name, ranks[inner].name);
}

void rank_count(Rank rank, int change) {
    held[rank] = (short)(held[rank] + change);
}

void rank_check_held(Rank rank) {
    if (!held[rank])
        log_fatal("the lock %s is not held", ranks[rank].name);
}

void rank_check_may_wait(void) {
    for (Rank rank = 0; rank < RANK_COUNT; rank++)
        if (held[rank])
            log_fatal("the lock %s is held across a wait for the GPU", ranks[rank].name);
}

bool lock_take_within(Lock *lock, time_t seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    IF_CHECKED(rank_check_order(lock->rank));
    bool taken = pthread_mutex_timedlock(&lock->mutex, &deadline) == 0;
    IF_CHECKED(rank_count(lock->rank, taken));
    return taken;
}
