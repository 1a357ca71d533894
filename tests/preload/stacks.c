/* Launches from stacks that the program has made. The stand-in aborts if the driver's own frames
 * are in memory that the GPU sees. */
#include "tests/harness/whereabouts.h"

#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

static _Alignas(64) char static_stack[MIB];

static void launch_on_own_stack(void) {
    unsigned local[1000];
    fill(local, sizeof local, 0);
    for (unsigned launch = 1; launch <= 5; launch++) {
        run_kernel_on(local, sizeof local);
        CHECK(counts_from(local, sizeof local, launch));
    }
}

static void run_on(void *stack, size_t bytes, void (*function)(void)) {
    ucontext_t here;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    coroutine.uc_link = &here;
    makecontext(&coroutine, function, 0);
    CHECK(!swapcontext(&here, &coroutine));
}

CASE(a_coroutine_hands_a_kernel_its_stack_in_a_large_block, "native") {
    gpu_start(0);
    run_on(counting(2 * MIB, 0), 2 * MIB, launch_on_own_stack);
}

CASE(or_in_a_small_block, "native UMSHIM_THRESHOLD=1M") {
    gpu_start(0);
    void *stack = malloc(100 * KIB);
    CHECK_NORMAL(stack);
    run_on(stack, 100 * KIB, launch_on_own_stack);
    free(stack);
}

CASE(or_in_static_data, "entries") {
    gpu_start(0);
    run_on(static_stack, sizeof static_stack, launch_on_own_stack);
}

static void switch_from_far_below(char *stack, size_t bytes) {
    unsigned waiting[16 * KIB];
    fill(waiting, sizeof waiting, 3);
    run_on(stack, bytes, launch_on_own_stack);
    CHECK(counts_from(waiting, sizeof waiting, 3));
}

/* The frames that wait for it reach below all that is registered. */
CASE(or_in_a_frame_of_the_threads_own, "") {
    static void (*volatile not_inlined)(char *, size_t) = switch_from_far_below;
    _Alignas(64) char stack[256 * KIB];
    gpu_start(0);
    launch_on_own_stack();
    not_inlined(stack, sizeof stack);
}

static void *launch_in_thread(void *unused) {
    OK(api.cuCtxSetCurrent(gpu_context));
    launch_on_own_stack();
    return unused;
}

static size_t mapped_pages(void) {
    char sizes[128];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(sizes, sizeof sizes, file) && !fclose(file));
    return strtoull(sizes, NULL, 10);
}

CASE(threads_on_a_supplied_stack_leave_nothing_behind, "native") {
    gpu_start(0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstack(&attributes, static_stack, sizeof static_stack));
    size_t before = 0;
    for (int round = 0; round < 40; round++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, &attributes, launch_in_thread, NULL) &&
              !pthread_join(thread, NULL));
        before = round == 1 ? mapped_pages() : before;
    }
    CHECK(mapped_pages() < before + 128 * MIB / (size_t)getpagesize());
}
