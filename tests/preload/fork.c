/* Forked children. This program imports fork, so CUDA starts only with its own cuInit. */
#include "tests/harness/cases.h"

#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static const size_t sizes[] = {100 * KIB, 5 * MIB, 70 * MIB};
static unsigned *blocks[COUNT_OF(sizes)];

static void set_up(void) {
    if (expected_kind() != UMSHIM_KIND_UNREGISTERED)
        gpu_start(0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        blocks[i] = counting(sizes[i], (unsigned)i);
}

static void check_blocks(void) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CHECK(counts_from(blocks[i], sizes[i], (unsigned)i));
}

static void wait_for(pid_t child) {
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

static void in_child(void (*function)(void)) {
    pid_t child = fork();
    if (!child) {
        function();
        exit(EXIT_SUCCESS);
    }
    wait_for(child);
}

static void use_and_spoil(void) {
    check_blocks();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK_KIND(blocks[i], expected_kind() ? UMSHIM_KIND_UNREGISTERED : UMSHIM_KIND_NONE);
        fill(blocks[i], sizes[i], 1000);
        blocks[i] = realloc(blocks[i], 2 * sizes[i]);
        CHECK(counts_from(blocks[i], sizes[i], 1000));
        free(blocks[i]);
        unsigned *zeroed = calloc(sizes[i], 1);
        CHECK(!zeroed[0] && !memcmp(zeroed, zeroed + 1, sizes[i] - sizeof *zeroed));
        free(zeroed);
    }
}

static void check_parent(void) {
    check_blocks();
    CHECK_OWNED(blocks[0]);
    if (expected_kind() > UMSHIM_KIND_UNREGISTERED)
        check_kernel_reaches(blocks[1], sizes[1]);
}

CASE(the_child_has_a_private_copy, "nocuda bare") {
    set_up();
    free(counting(40 * MIB, 0)); /* An idle block, which the child must not reuse. */
    in_child(use_and_spoil);
    check_parent();
}

CASE(the_child_does_not_see_later_writes, "") {
    set_up();
    int ends[2];
    char byte = 0;
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) {
        CHECK_EQUAL(read(ends[0], &byte, 1), 1);
        check_blocks();
        _exit(0);
    }
    check_kernel_reaches(blocks[2], sizes[2]);
    CHECK_EQUAL(write(ends[1], &byte, 1), 1);
    wait_for(child);
}

static void fork_again(void) {
    in_child(use_and_spoil);
    use_and_spoil();
}

CASE(forks_nest, "nocuda") {
    set_up();
    in_child(fork_again);
    check_parent();
}

static unsigned *from_prepare;

static void prepare(void) {
    from_prepare = counting(30 * MIB, 77);
}

static void after_in_child(void) {
    CHECK(counts_from(from_prepare, 30 * MIB, 77));
    check_blocks();
    free(from_prepare);
}

/* Registered before the shim's constructor has run, as a library's would be. */
static void register_first(int count, char **arguments, char **environment) {
    environ = environment;
    if (count > 1 && !strcmp(arguments[1], "other_handlers_may_use_the_heap"))
        pthread_atfork(prepare, NULL, after_in_child);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const first)(int, char **, char **) = register_first;

CASE(other_handlers_may_use_the_heap, "nocuda") {
    set_up();
    in_child(use_and_spoil);
    CHECK(from_prepare);
}

static atomic_bool done;

static void *churn_or_fork(void *index) {
    for (size_t round = 0; index ? !done : round < 12; round++) {
        if (index)
            free(memset(malloc((size_t)64 << (10 + round % 11)), 1, 64 * KIB));
        else
            in_child(round % 6 ? check_blocks : use_and_spoil);
    }
    done = true;
    return NULL;
}

CASE(fork_among_allocating_threads, "nocuda UMSHIM_RETAIN=100M") {
    set_up();
    run_in_threads(3, churn_or_fork);
    check_parent();
}

static char *guarded;

static void touch_guard(void) {
    CHECK_EQUAL(guarded[64 * KIB], 1);
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], guarded, 1) < 0 && errno == EFAULT);
    CHECK(!mprotect(guarded, 64 * KIB, PROT_READ));
    CHECK_EQUAL(guarded[0], 1);
}

CASE(guard_pages_stay_guards, "nocuda bare") {
    set_up();
    guarded = memset(aligned_alloc(64 * KIB, MIB), 1, MIB);
    CHECK_OWNED(guarded);
    CHECK(!mprotect(guarded, 64 * KIB, PROT_NONE));
    in_child(touch_guard);
    touch_guard();
}

CASE(daemon_and_forkpty_work, "nocuda") {
    set_up();
    int terminal = -1;
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    if (!child) {
        use_and_spoil();
        _exit(0);
    }
    wait_for(child);
    /* The daemon's exit status goes to nobody, so it reports through a pipe. */
    int ends[2];
    char byte = 0;
    CHECK(!pipe(ends));
    if (!(child = fork())) {
        CHECK(!daemon(1, 1));
        use_and_spoil();
        _exit(write(ends[1], &byte, 1) != 1);
    }
    close(ends[1]);
    wait_for(child);
    CHECK_EQUAL(read(ends[0], &byte, 1), 1);
}

CASE(other_programs_can_be_started, "nocuda native") {
    set_up();
    char *command = (char *)counting(MIB, 0);
    char line[16] = "";
    snprintf(command, MIB, "echo ok");
    FILE *output = popen(command, "r");
    CHECK(output && fgets(line, sizeof line, output) && !strcmp(line, "ok\n") && !pclose(output));
    snprintf(command, MIB, "exit 0");
    CHECK_EQUAL(system(command), 0);
    char *arguments[] = {"sh", "-c", command, NULL};
    pid_t child = 0;
    CHECK(!posix_spawnp(&child, "sh", NULL, NULL, arguments, environ));
    wait_for(child);
    CHECK_EQUAL(umshim_counter("fork_copied_bytes"), 0);
    if (!(child = fork()))
        _exit(execvp("sh", arguments));
    wait_for(child);
    check_parent();
    free(command);
}

static void limit_address_space(size_t spare) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    struct rlimit limit = {strtoul(line, NULL, 10) * (size_t)getpagesize() + spare, RLIM_INFINITY};
    CHECK(!setrlimit(RLIMIT_AS, &limit));
}

static void use_without_limit(void) {
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    fork_again();
}

CASE(without_memory_for_the_copy_it_goes_to_disk, "native") {
    set_up();
    limit_address_space(16 * MIB);
    in_child(use_without_limit);
    check_blocks();
}

CASE_SAYING(with_no_room_at_all_fork_fails_cleanly, "native TMPDIR=/nonexistent",
            "cannot fork: there is no room") {
    set_up();
    limit_address_space(16 * MIB);
    CHECK(fork() == -1 && errno == ENOMEM);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    check_blocks();
}

static void use_cuda(void) {
    gpu_start(0);
    check_kernel_reaches(blocks[0], MIB);
    CHECK_KIND(blocks[0], UMSHIM_KIND_REGISTERED);
    check_kernel_reaches(counting(40 * MIB, 0), 40 * MIB);
}

CASE(fork_first_and_use_cuda_in_the_children, "") {
    blocks[0] = malloc(MIB);
    CHECK_KIND(blocks[0], UMSHIM_KIND_UNREGISTERED);
    in_child(use_cuda);
    in_child(use_cuda);
    use_cuda();
}

static void fail_to_start(void) {
    gpu_load();
    CHECK_EQUAL(api.cuInit(0), CUDA_ERROR_NOT_INITIALIZED);
}

CASE_SAYING(a_child_that_an_eager_start_broke_is_told, "once UMSHIM_START=eager",
            "set UMSHIM_START=lazy") {
    free(counting(MIB, 0));
    in_child(fail_to_start);
}

static pthread_barrier_t barrier;

static void *wait_or_fork(void *should_fork) {
    if (should_fork)
        in_child(check_blocks);
    pthread_barrier_wait(&barrier);
    return should_fork;
}

CASE(threads_may_have_stacks_from_malloc, "nocuda bare") {
    set_up();
    pthread_t threads[2];
    pthread_barrier_init(&barrier, NULL, 3);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        CHECK(!pthread_attr_setstack(&attributes, counting(MIB, 0), MIB));
        CHECK(!pthread_create(&threads[i], &attributes, wait_or_fork, (void *)i));
    }
    in_child(use_and_spoil);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        CHECK(!pthread_join(threads[i], &result) && result == (void *)i);
    }
    check_parent();
}

static void fork_from_coroutine(void) {
    volatile int local = 5;
    CHECK_OWNED((const void *)(uintptr_t)&local);
    in_child(use_and_spoil);
    done = local == 5;
}

CASE(a_coroutine_on_a_malloc_stack_may_fork, "nocuda bare") {
    set_up();
    run_coroutine(counting(MIB, 0), MIB, fork_from_coroutine);
    CHECK(done);
    check_parent();
}

CASE(a_fork_without_handlers_works, "nocuda bare") {
    set_up();
    pid_t child = _Fork();
    if (!child) {
        check_blocks();
        _exit(0);
    }
    wait_for(child);
}

static void exit_with_first_word(int signal) {
    (void)signal;
    _exit((int)blocks[0][0]);
}

CASE(a_signal_may_reach_the_child_at_once, "") {
    set_up();
    signal(SIGUSR1, exit_with_first_word);
    for (int round = 0; round < 5; round++) {
        pid_t child = fork();
        if (!child)
            pause();
        kill(child, SIGUSR1);
        wait_for(child);
    }
}

static volatile sig_atomic_t handler_forks;

static void fork_in_handler(int signal) {
    pid_t child = handler_forks < 100 ? fork() : -1;
    if (!child)
        _exit(0);
    handler_forks += signal && waitpid(child, NULL, 0) > 0;
}

CASE(a_lone_thread_may_fork_from_a_signal_handler, "once native") {
    signal(SIGVTALRM, fork_in_handler);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (handler_forks < 100) {
        void *block = malloc(MIB);
        CHECK_KIND(block, UMSHIM_KIND_UNREGISTERED);
        free(block);
    }
}

static void *protect_or_fork(void *index) {
    for (int round = 0; index ? !done : round < 10; round++) {
        if (!index) {
            in_child(check_blocks);
            continue;
        }
        CHECK(!mprotect(guarded, 64 * KIB, PROT_NONE));
        usleep(3000);
        CHECK(!mprotect(guarded, 64 * KIB, PROT_READ | PROT_WRITE));
        for (uint64_t until = clock_now() + 30 * MILLISECOND; clock_now() < until;)
            ++*(volatile char *)guarded;
    }
    done = true;
    return NULL;
}

CASE(another_thread_may_change_protections_meanwhile, "") {
    set_up();
    guarded = aligned_alloc(64 * KIB, MIB);
    CHECK_OWNED(guarded);
    run_in_threads(2, protect_or_fork);
}
