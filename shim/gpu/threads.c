#include "shim/gpu/threads.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/heap/fork.h"
#include "shim/heap/ranges.h"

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

int threads_create_for_driver(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument) {
    Start *data = next.malloc(sizeof *data);
    if (!data)
        return EAGAIN;
    *data = (Start){start, argument};
    int error = next.pthread_create(thread, attributes, run_driver_thread, data);
    if (error)
        next.free(data);
    return error;
}

/* Everything but the stack's address, which no call can unset. */
static void copy_attributes(pthread_attr_t *copy, const pthread_attr_t *original,
                            size_t stack_size) {
    int value = 0;
    struct sched_param parameter;
    sigset_t signals;
    cpu_set_t cpus;
    pthread_attr_init(copy);
    pthread_attr_setstacksize(copy, stack_size);
    if (!pthread_attr_getdetachstate(original, &value))
        pthread_attr_setdetachstate(copy, value);
    if (!pthread_attr_getinheritsched(original, &value))
        pthread_attr_setinheritsched(copy, value);
    if (!pthread_attr_getschedpolicy(original, &value))
        pthread_attr_setschedpolicy(copy, value);
    if (!pthread_attr_getschedparam(original, &parameter))
        pthread_attr_setschedparam(copy, &parameter);
    if (!pthread_attr_getsigmask_np(original, &signals))
        pthread_attr_setsigmask_np(copy, &signals);
    if (!pthread_attr_getaffinity_np(original, sizeof cpus, &cpus) &&
        CPU_COUNT(&cpus) < CPU_SETSIZE)
        pthread_attr_setaffinity_np(copy, sizeof cpus, &cpus);
}

int threads_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument) {
    void *stack = NULL;
    size_t size = 0;
    if (attributes)
        pthread_attr_getstack(attributes, &stack, &size);
    /* glibc keeps the thread's descriptor on its stack, and a forked child uses that before any
     * handler runs. So the stack must be memory that the kernel copies. */
    Block *block = size ? ranges_find((uintptr_t)stack + size - 1) : NULL;
    if (!block || fork_inherit(block))
        return next.pthread_create(thread, attributes, start, argument);

    pthread_attr_t own;
    copy_attributes(&own, attributes, size);
    int error = next.pthread_create(thread, &own, start, argument);
    pthread_attr_destroy(&own);
    return error;
}
