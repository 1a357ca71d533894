#include "shim/process/loader_lock.h"

#include "shim/base/next.h"
#include "shim/base/thread.h"

#define PATIENCE (500 * MILLISECOND)

static _Atomic pthread_t last_opener;
static atomic_bool probing;

void loader_lock_note_open(void) {
    last_opener = pthread_self();
}

/* glibc offers no way to try the lock, so a thread of its own takes it. */
static void *probe(void *unused) {
    Dl_info object;
    dladdr(probe, &object);
    probing = false;
    return unused;
}

bool loader_lock_obtainable(void) {
    if (!last_opener || pthread_equal(last_opener, pthread_self()))
        return true;
    if (atomic_exchange(&probing, true))
        return false;
    if (!thread_start(next.pthread_create, probe, NULL))
        probing = false;
    for (uint64_t deadline = clock_now() + PATIENCE; probing && clock_now() < deadline;)
        usleep(100);
    return !probing;
}
