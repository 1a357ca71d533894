#include "shim/fork/stacks.h"

#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/fork/fork.h"

#include <signal.h>

/* A large malloc may come to start CUDA, or to read the limits on memory. */
#define ROOM_FOR_MALLOC (256 * KIB)

/* Everything but the stack's address, which no call can unset. */
static void copy_attributes(pthread_attr_t *copy, const pthread_attr_t *original,
                            size_t stack_size) {
    int value = 0;
    size_t guard_size = 0;
    struct sched_param parameter;
    sigset_t signals;
    cpu_set_t cpus;
    pthread_attr_init(copy);
    pthread_attr_setstacksize(copy, stack_size);
    if (!pthread_attr_getguardsize(original, &guard_size))
        pthread_attr_setguardsize(copy, guard_size);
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

int stacks_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*start)(void *), void *argument) {
    void *stack = NULL;
    size_t size = 0;
    if (attributes)
        pthread_attr_getstack(attributes, &stack, &size);
    /* glibc keeps the thread's descriptor on its stack, and a forked child uses that before any
     * handler runs. So the stack must be memory that the kernel copies. */
    Block *block = size ? block_map_find((uintptr_t)stack + size - 1) : NULL;
    /* With no stack of its own, what is given as its address is the size below zero. */
    bool too_small = size && size < ROOM_FOR_MALLOC && (uintptr_t)stack + size == 0;
    if (!too_small && (!block || fork_inherit(block)))
        return next.pthread_create(thread, attributes, start, argument);

    pthread_attr_t own;
    copy_attributes(&own, attributes, too_small ? size + ROOM_FOR_MALLOC : size);
    int error = next.pthread_create(thread, &own, start, argument);
    pthread_attr_destroy(&own);
    return error;
}
