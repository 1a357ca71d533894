/* Locks, each with its rank in locks.def. A checked build aborts when the order is broken. */
#pragma once

#include "shim/base/common.h"

#include <pthread.h>

typedef enum {
#define LOCK(name, traits) RANK_##name,
#include "shim/base/locks.def"
#undef LOCK
    RANK_COUNT
} Rank;

typedef struct {
    pthread_mutex_t mutex;
    Rank rank;
} Lock;

#define LOCK_OF(name)                                                                              \
    { PTHREAD_MUTEX_INITIALIZER, RANK_##name }

/* The checks. Call them directly for a lock that is not a plain mutex. */
void rank_check_order(Rank rank);
void rank_count(Rank rank, int change);
void rank_check_held(Rank rank);
void rank_check_may_wait(void);

#define IF_CHECKED(check) (UMSHIM_CHECKED ? (check) : (void)0)

/* Before anything that lasts as long as the program's work on the GPU. */
#define ASSERT_MAY_WAIT() IF_CHECKED(rank_check_may_wait())
#define ASSERT_HELD(name) IF_CHECKED(rank_check_held(RANK_##name))

static inline void lock_take(Lock *lock) {
    IF_CHECKED(rank_check_order(lock->rank));
    pthread_mutex_lock(&lock->mutex);
    IF_CHECKED(rank_count(lock->rank, 1));
}

static inline bool lock_try(Lock *lock) {
    bool taken = pthread_mutex_trylock(&lock->mutex) == 0;
    IF_CHECKED(rank_count(lock->rank, taken));
    return taken;
}

bool lock_take_within(Lock *lock, time_t seconds);

static inline void lock_release(Lock *lock) {
    IF_CHECKED(rank_count(lock->rank, -1));
    pthread_mutex_unlock(&lock->mutex);
}

#define LOCK_LONGEST_PAUSE 512

static inline void lock_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* For a lock that is held for well under a microsecond, where sleeping and being woken costs ten
 * times what the holder needs. The pauses double, or many waiters would keep taking the lock's
 * cache line from its holder. */
static inline void lock_spinning(Lock *lock) {
    IF_CHECKED(rank_check_order(lock->rank));
    for (int pauses = 4; pauses <= LOCK_LONGEST_PAUSE; pauses *= 2) {
        if (lock_try(lock))
            return;
        for (int i = 0; i < pauses; i++)
            lock_pause();
    }
    lock_take(lock);
}
