#include "shim/base/thread.h"

#include <signal.h>

_Thread_local bool thread_serves_faults;

bool thread_start(__typeof__(pthread_create) *create, void *(*start)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = !create(&thread, &attributes, start, argument);
    pthread_attr_destroy(&attributes);
    return started;
}
