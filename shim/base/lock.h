/* For locks that are held for well under a microsecond. */
#pragma once

#include <pthread.h>

#define LOCK_SPINS 200

/* Sleeping and being woken costs ten times what the holder needs to finish. */
static inline void lock_spinning(pthread_mutex_t *lock) {
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        if (!pthread_mutex_trylock(lock))
            return;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    pthread_mutex_lock(lock);
}
