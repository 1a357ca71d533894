#include "shim/driver/threads.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"

#include <signal.h>
#include <sys/resource.h>

typedef struct {
    void *(*start)(void *);
    void *argument;
} Start;

static int set_priority(Priority priority) {
    bool timeshared = priority.policy == SCHED_OTHER;
    struct sched_param parameter = {.sched_priority = timeshared ? 0 : priority.level};
    int error = pthread_setschedparam(pthread_self(), priority.policy, &parameter);
    if (!error && timeshared && setpriority(PRIO_PROCESS, (id_t)gettid(), priority.level))
        error = errno;
    return error;
}

static void apply_settings(void) {
    cpu_set_t cpus;
    Priority priority;
    int error = 0;
    if (values_parse_cpus(option_text(OPTION_DRIVER_CPUS), &cpus) &&
        (error = pthread_setaffinity_np(pthread_self(), sizeof cpus, &cpus)))
        LOG_ONCE(LOG_WARN, "UMSHIM_DRIVER_CPUS: this process may run on none of the CPUs %s (%s)",
                 option_text(OPTION_DRIVER_CPUS), strerror(error));
    if (values_parse_priority(option_text(OPTION_DRIVER_PRIORITY), &priority) &&
        (error = set_priority(priority)))
        LOG_ONCE(LOG_WARN, "UMSHIM_DRIVER_PRIORITY: cannot set %s: %s (see ulimit -e and -r)",
                 option_text(OPTION_DRIVER_PRIORITY), strerror(error));
}

static void *run_driver_thread(void *data) {
    Start start = *(Start *)data;
    guard_depth++;
    next.free(data);
    apply_settings();
    return start.start(start.argument);
}

/* A host callback may fault, and count on the program's handler. */
static void fill_but_for_faults(sigset_t *set) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigfillset(set);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(set, faults[i]);
}

int threads_create_for_driver(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument) {
    Start *data = next.malloc(sizeof *data);
    if (!data)
        return EAGAIN;
    *data = (Start){start, argument};
    /* The program may not have set its mask yet, for a thread that it does not know of. */
    sigset_t blocked;
    sigset_t mask;
    sigemptyset(&blocked);
    if (guard_depth)
        fill_but_for_faults(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask);
    int error = next.pthread_create(thread, attributes, run_driver_thread, data);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (error)
        next.free(data);
    return error;
}
