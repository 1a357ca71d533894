/* For locks that are held for well under a microsecond. */
#pragma once

#include <pthread.h>

#define LOCK_LONGEST_PAUSE 512

static inline void lock_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* Sleeping and being woken costs ten times what the holder needs to finish. The pauses double, or
 * many waiters would keep taking the lock's cache line from its holder. */
static inline void lock_spinning(pthread_mutex_t *lock) {
    for (int pauses = 4; pauses <= LOCK_LONGEST_PAUSE; pauses *= 2) {
        if (!pthread_mutex_trylock(lock))
            return;
        for (int i = 0; i < pauses; i++)
            lock_pause();
    }
    pthread_mutex_lock(lock);
}
