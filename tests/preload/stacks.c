/* The stacks from which launches are made. The stand-in aborts if the driver's own frames
 * are in memory that the GPU sees. */
#include "shim/base/spans.h"
#include "tests/harness/whereabouts.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static _Alignas(64) char static_stack[MIB];
static bool destructor_ran;

/* Most cases here launch on ordinary memory, which would not show a fall-back of the heap. */
static void start_cuda(void) {
    gpu_start(0);
    free(counting(MIB, 0));
}

static void launch_on_own_stack(void) {
    unsigned local[1000];
    fill(local, sizeof local, 0);
    for (unsigned launch = 1; launch <= 5; launch++) {
        run_kernel_on(local, sizeof local);
        CHECK(counts_from(local, sizeof local, launch));
    }
}

CASE(a_coroutine_hands_a_kernel_its_stack_in_a_large_block, "native") {
    start_cuda();
    run_coroutine(counting(2 * MIB, 0), 2 * MIB, launch_on_own_stack);
}

static void check_stack_is_home(void) {
    CHECK_EQUAL(umshim_counter("gpu_bytes"), 0);
    launch_on_own_stack();
    CHECK_EQUAL(umshim_counter("gpu_bytes"), 0);
}

/* A fault on it inside the driver could never be answered. */
CASE(a_stack_that_has_migrated_comes_home_for_good, "migrating") {
    start_cuda();
    void *stack = counting_on_gpu(8 * MIB, 0);
    run_coroutine(stack, 8 * MIB, check_stack_is_home);
    run_kernel_on(stack, 8 * MIB);
    CHECK_AT_HOME(stack, 8 * MIB);
}

CASE(and_so_does_one_that_the_shim_does_not_see_switched_to, "migrating") {
    start_cuda();
    __typeof__(swapcontext) *unseen = dlsym(dlopen("libc.so.6", RTLD_NOW), "swapcontext");
    void *stack = counting_on_gpu(8 * MIB, 0);
    ucontext_t here;
    ucontext_t coroutine;
    CHECK(unseen != swapcontext && !getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 8 * MIB};
    coroutine.uc_link = &here;
    makecontext(&coroutine, launch_on_own_stack, 0);
    CHECK(!unseen(&here, &coroutine));
    run_kernel_on(stack, 8 * MIB);
    CHECK_AT_HOME(stack, 8 * MIB);
}

CASE(or_in_a_small_block, "native UMSHIM_THRESHOLD=1M") {
    start_cuda();
    void *stack = malloc(100 * KIB);
    CHECK_NORMAL(stack);
    run_coroutine(stack, 100 * KIB, launch_on_own_stack);
    free(stack);
}

CASE(or_in_static_data, "entries") {
    start_cuda();
    run_coroutine(static_stack, sizeof static_stack, launch_on_own_stack);
}

static void switch_from_far_below(char *stack, size_t bytes) {
    unsigned waiting[16 * KIB];
    fill(waiting, sizeof waiting, 3);
    run_coroutine(stack, bytes, launch_on_own_stack);
    CHECK(counts_from(waiting, sizeof waiting, 3));
}

/* The frames that wait for it reach below all that is registered. */
CASE(or_in_a_frame_of_the_threads_own, "") {
    static void (*volatile not_inlined)(char *, size_t) = switch_from_far_below;
    _Alignas(64) char stack[256 * KIB];
    start_cuda();
    launch_on_own_stack();
    not_inlined(stack, sizeof stack);
}

static void launch_from_below(size_t bytes) {
    volatile char above[bytes];
    above[0] = 1;
    run_kernel_on(static_stack, KIB);
    CHECK_EQUAL(above[0], 1);
}

/* The registered part ends at a page, which may be anywhere among the shim's frames. */
CASE(a_launch_may_come_from_any_depth, "") {
    start_cuda();
    launch_on_own_stack();
    fill(static_stack, KIB, 0);
    for (size_t step = 1; step <= KIB; step++)
        launch_from_below(step * 16);
    CHECK(counts_from(static_stack, KIB, KIB));
}

static unsigned *borrowed;

static void launch_on_borrowed(void) {
    run_kernel_on(borrowed, KIB);
}

static void *lend_to_coroutine(void *unused) {
    unsigned local[KIB];
    OK(api.cuCtxSetCurrent(gpu_context));
    fill(local, KIB, 0);
    borrowed = local;
    run_coroutine(static_stack, sizeof static_stack, launch_on_borrowed);
    borrowed = NULL;
    CHECK(counts_from(local, KIB, 1));
    return unused;
}

CASE(a_coroutine_hands_a_kernel_its_threads_stack, "") {
    start_cuda();
    run_in_threads(1, lend_to_coroutine);
}

static void launch_at_end(void *ran) {
    OK(api.cuCtxSetCurrent(gpu_context)); /* The driver's own destructor has run. */
    launch_on_own_stack();
    *(bool *)ran = true;
}

static void *launch_now_and_at_end(void *unused) {
    static pthread_key_t key;
    OK(api.cuCtxSetCurrent(gpu_context));
    launch_on_own_stack();
    CHECK(!pthread_key_create(&key, launch_at_end) && !pthread_setspecific(key, &destructor_ran));
    return unused;
}

CASE(a_threads_last_destructor_may_launch, "") {
    start_cuda();
    for (int round = 0; round < 3; round++) {
        destructor_ran = false;
        run_in_threads(1, launch_now_and_at_end);
        CHECK(destructor_ran);
    }
}

static Span threads_stack;
static _Atomic int interruptions, strays;

static void note_stack(int signal) {
    strays += !span_holds(threads_stack, (uintptr_t)&signal);
    interruptions++;
}

/* A garbage collector stops a thread so, and scans from there to the end of the thread's stack. */
static void check_signals_find_own_stack(void (*work)(void)) {
    pthread_attr_t attributes;
    void *start = NULL;
    size_t bytes = 0;
    CHECK(!pthread_getattr_np(pthread_self(), &attributes) &&
          !pthread_attr_getstack(&attributes, &start, &bytes));
    threads_stack = span_of(start, bytes);
    timer_t timer = NULL;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
    CHECK(signal(SIGALRM, note_stack) != SIG_ERR &&
          !timer_create(CLOCK_MONOTONIC, &event, &timer) &&
          !timer_settime(timer, 0, &(struct itimerspec){{0, 200000}, {0, 200000}}, NULL));
    for (interruptions = 0; interruptions < 1000;)
        work();
    CHECK(!timer_delete(timer));
    CHECK_EQUAL(strays, 0);
}

static void *launch_until_interrupted(void *unused) {
    OK(api.cuCtxSetCurrent(gpu_context));
    check_signals_find_own_stack(launch_on_own_stack);
    return unused;
}

static void retain_context(void) {
    CUcontext context = NULL;
    OK(api.cuDevicePrimaryCtxRetain(&context, 0));
}

/* The other thread's launch registers the main stack too. */
CASE(a_signal_finds_a_plain_thread_on_its_own_stack, "native") {
    start_cuda();
    run_in_threads(1, launch_until_interrupted);
    check_signals_find_own_stack(retain_context);
    check_signals_find_own_stack(launch_on_own_stack);
}

static ucontext_t resumed;

static void resume(void) {
    setcontext(&resumed);
}

CASE(a_context_may_be_resumed_many_times, "once bare nocuda") {
    static volatile int times;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = static_stack, .ss_size = sizeof static_stack};
    makecontext(&coroutine, resume, 0);
    CHECK(!swapcontext(&resumed, &coroutine));
    free(counting(MIB, 0));
    if (++times < 3)
        resume();
    CHECK_EQUAL(times, 3);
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

__attribute__((noinline)) static void grow_stack(size_t bytes) {
    volatile char used[bytes];
    used[0] = 1;
    CHECK_EQUAL(used[0], 1);
}

/* Another thread's launch registers all that the main stack has ever held. */
CASE(the_main_stack_may_have_no_room_left, "native") {
    struct rlimit limit;
    pthread_attr_t attributes;
    void *start = NULL;
    size_t bytes = 0;
    if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur > 64 * MIB)
        skip("the stack's limit is too high");
    start_cuda();
    CHECK(!pthread_getattr_np(pthread_self(), &attributes) &&
          !pthread_attr_getstack(&attributes, &start, &bytes));
    grow_stack((uintptr_t)&limit - (uintptr_t)start - 3 * KIB);
    run_in_threads(1, launch_in_thread);
    launch_on_own_stack();
}

CASE(a_thread_may_run_on_an_array_of_the_main_one, "native") {
    _Alignas(64) char stack[512 * KIB];
    pthread_attr_t attributes;
    pthread_t thread;
    start_cuda();
    launch_on_own_stack();
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstack(&attributes, stack, sizeof stack) &&
          !pthread_create(&thread, &attributes, launch_in_thread, NULL) &&
          !pthread_join(thread, NULL));
    launch_on_own_stack();
}

CASE(threads_on_a_supplied_stack_leave_nothing_behind, "native") {
    start_cuda();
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
