#include "shim/fork/parallel_copy.h"

#include "shim/base/maps.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_HELPERS 7
#define STACK_BYTES (64 * KIB)
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

void parallel_copy_run(int (*work)(void *data), void *data, unsigned helpers) {
    size_t count = size_min(helpers, MOST_HELPERS);
    char *stacks = count ? maps_create(count * STACK_BYTES, 0) : NULL;
    _Atomic pid_t running[MOST_HELPERS] = {0}; /* The kernel clears each as its thread ends. */
    if (stacks) {
        /* The raw call, so that glibc's own signals are blocked too. */
        uint64_t all = UINT64_MAX;
        uint64_t previous = 0;
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, sizeof all);
        for (size_t i = 0; i < count; i++)
            clone(work, stacks + (i + 1) * STACK_BYTES, THREAD_FLAGS, data, &running[i], NULL,
                  &running[i]);
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, NULL, sizeof previous);
    }
    work(data);
    for (size_t i = 0; i < count; i++)
        for (pid_t id = 0; (id = running[i]);)
            syscall(SYS_futex, &running[i], FUTEX_WAIT, id, NULL);
    if (stacks)
        munmap(stacks, count * STACK_BYTES);
}
