/* Threads, forks and exit. */
#include "shim/base/guard.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/events.h"
#include "shim/driver/session.h"
#include "shim/driver/submission.h"
#include "shim/driver/threads.h"
#include "shim/fork/fork.h"
#include "shim/fork/stacks.h"
#include "shim/heap/source.h"
#include "shim/hook/process.h"
#include "shim/process/libraries.h"
#include "shim/process/objects.h"

#include <sys/wait.h>
#include <ucontext.h>

#define SPARE_STACK_BYTES MIB

EXPORT int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                          void *(*start)(void *), void *restrict argument) {
    process_init();
    if (!process_active)
        return next.pthread_create(thread, attributes, start, argument);
    bool of_driver = objects_role(start) == CODE_DRIVER || objects_role(CALLER()) == CODE_DRIVER;
    return (of_driver ? threads_create_for_driver : stacks_create_thread)(thread, attributes, start,
                                                                          argument);
}

EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                             void *dso) {
    process_init();
    return next.__register_atfork(prepare, parent, child, dso);
}

/* fork, daemon and forkpty, whose forks happen inside glibc, as calls of one shape. */
typedef struct {
    void *function;
    uintptr_t arguments[4];
    int result;
} ForkCall;

static _Thread_local ForkCall *pending;

static void make_call(void) {
    ForkCall *call = pending;
    call->result = ((int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t))call->function)(
        call->arguments[0], call->arguments[1], call->arguments[2], call->arguments[3]);
}

/* A coroutine's stack may be memory that the child gets only from the shim's handler. */
static void call_on_spare_stack(void) {
    ucontext_t here;
    ucontext_t spare;
    void *stack = maps_create(SPARE_STACK_BYTES, 0);
    if (!stack)
        return;
    getcontext(&spare);
    spare.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SPARE_STACK_BYTES};
    spare.uc_link = &here;
    makecontext(&spare, make_call, 0);
    swapcontext(&here, &spare);
    munmap(stack, SPARE_STACK_BYTES);
}

static int call_forking(ForkCall call) {
    Block *block = block_map_find((uintptr_t)&call);
    pending = &call;
    bool running = session_running();
    if (running) {
        EMIT(forking);
        submission_begin(); /* Nothing moves while the child's copy is made. */
    }
    if (block && kind_is(block->kind, GPU_VISIBLE))
        call_on_spare_stack();
    else
        make_call();
    pending = NULL;
    if (running)
        submission_end();
    if (call.result <= 0 || !fork_was_refused())
        return call.result;
    TEMP_FAILURE_RETRY(waitpid(call.result, NULL, 0));
    errno = ENOMEM;
    return -1;
}

EXPORT pid_t fork(void) {
    process_init();
    return call_forking((ForkCall){next.fork, .result = -1});
}

static pid_t fork_with_own_handlers(void) {
    fork_prepare();
    pid_t child = next._Fork();
    (child ? fork_parent : fork_child)();
    return child;
}

/* It runs no handlers, but the child still needs its heap. */
EXPORT pid_t _Fork(void) {
    next_resolve();
    return session_running() ? call_forking((ForkCall){fork_with_own_handlers, .result = -1})
                             : next._Fork();
}

EXPORT int daemon(int keep_directory, int keep_files) {
    process_init();
    return call_forking(
        (ForkCall){next.daemon, {(uintptr_t)keep_directory, (uintptr_t)keep_files}, -1});
}

EXPORT int forkpty(int *terminal, char *name, const struct termios *modes,
                   const struct winsize *size) {
    process_init();
    return call_forking(
        (ForkCall){next.forkpty,
                   {(uintptr_t)terminal, (uintptr_t)name, (uintptr_t)modes, (uintptr_t)size},
                   -1});
}

typedef struct {
    void (*handler)(void *argument);
    void *argument;
} ExitHandler;

/* The driver's teardown may take its memory away from destructors and stdio, which run later.
 * The kernel releases the GPU all the same, as it does after _exit; but a profiler would lose its
 * results. */
static void run_unless_heap_is_the_drivers(void *data) {
    ExitHandler exit_handler = *(ExitHandler *)data;
    next.free(data);
    if (!source_holds(DRIVER_OWNED) || objects_include_tool())
        exit_handler.handler(exit_handler.argument);
}

EXPORT int __cxa_atexit(void (*handler)(void *), void *argument, void *dso) {
    process_init();
    Object object;
    bool of_driver = process_active && objects_role(handler) == CODE_DRIVER &&
                     objects_find(handler, &object) &&
                     library_is(object.path, LIBRARY_DRIVER_ITSELF);
    ExitHandler *wrapped = of_driver ? next.malloc(sizeof *wrapped) : NULL;
    if (!wrapped)
        return next.__cxa_atexit(handler, argument, dso);
    *wrapped = (ExitHandler){handler, argument};
    return next.__cxa_atexit(run_unless_heap_is_the_drivers, wrapped, dso);
}
