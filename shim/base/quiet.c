#include "shim/base/quiet.h"

#include "shim/base/common.h"

#include <unistd.h>

static const int raised_by_writes[] = {SIGPIPE, SIGXFSZ};

void quiet_begin(Quiet *quiet) {
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(raised_by_writes); i++)
        sigaddset(&held, raised_by_writes[i]);
    pthread_sigmask(SIG_BLOCK, &held, &quiet->mask);
    sigpending(&quiet->pending);
}

/* One that was pending before, or that another process has sent, is the program's. */
void quiet_end(const Quiet *quiet) {
    int saved_errno = errno;
    sigset_t ours;
    sigemptyset(&ours);
    for (size_t i = 0; i < COUNT_OF(raised_by_writes); i++)
        if (!sigismember(&quiet->pending, raised_by_writes[i]))
            sigaddset(&ours, raised_by_writes[i]);
    for (siginfo_t taken; sigtimedwait(&ours, &taken, &(struct timespec){0}) > 0;) {
        sigdelset(&ours, taken.si_signo);
        if (taken.si_pid != getpid())
            kill(getpid(), taken.si_signo);
    }
    pthread_sigmask(SIG_SETMASK, &quiet->mask, NULL);
    errno = saved_errno;
}
