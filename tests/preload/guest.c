/* The shim is a guest in every process: it gives memory back, and never kills or hangs its host. */
#include "tests/harness/cases.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_CUDA "once native UMSHIM_START=lazy"
#define EAGER "native UMSHIM_START=eager "
#define BYTES (40 * MIB)

static char *touched(size_t bytes) {
    char *block = malloc(bytes);
    CHECK_KIND(block, UMSHIM_KIND_UNREGISTERED);
    return memset(block, 1, bytes);
}

static void start_if_wanted(void) {
    if (expected_kind() > UMSHIM_KIND_UNREGISTERED)
        gpu_start(0);
}

static size_t virtual_bytes(void) {
    char line[128] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    CHECK(read(file, line, sizeof line - 1) > 0 && !close(file));
    return strtoul(line, NULL, 10) * (size_t)getpagesize();
}

static void check_exits_cleanly(pid_t child) {
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

CASE(a_buffer_that_was_used_once_goes_back, NO_CUDA) {
    size_t before = resident_bytes();
    free(touched(5 * BYTES));
    CHECK(resident_bytes() < before + 8 * MIB);
    free(touched(5 * BYTES));
    CHECK(resident_bytes() > before + 4 * BYTES);
    CHECK_EQUAL(malloc_trim(0), 1);
    CHECK(resident_bytes() < before + 8 * MIB);
}

CASE(malloc_trim_drops_what_lies_between_allocations, NO_CUDA) {
    char *blocks[200];
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = touched(MIB + 100 * i);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (i % 20)
            free(blocks[i]);
    malloc_trim(0);
    CHECK(resident_bytes() < before + 20 * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i += 20)
        CHECK(blocks[i][0] == 1 && !memcmp(blocks[i], blocks[i] + 1, MIB + 100 * i - 1));
}

CASE(idle_memory_makes_way_for_small_blocks, "standin native nocuda") {
    start_if_wanted();
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){1024 * GIB, 1024 * GIB}));
    void *large = malloc(10 * BYTES);
    CHECK_OWNED(large);
    free(large);
    size_t limit = virtual_bytes() + BYTES;
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}));
    void **last = NULL;
    for (size_t total = 0; total < 5 * BYTES; total += 16 * KIB) {
        void **small = total % (32 * KIB) ? malloc(16 * KIB) : aligned_alloc(64, 16 * KIB);
        CHECK(small);
        *small = last;
        last = small;
    }
    free(last);
}

CASE(realloc_after_advice_leaks_no_addresses, NO_CUDA) {
    size_t settled = 0;
    for (int round = 0; round < 100; round++) {
        char *block = malloc(BYTES);
        CHECK_KIND(block, UMSHIM_KIND_UNREGISTERED);
        block[BYTES - 1] = 7;
        madvise((void *)align_up((uintptr_t)block, 64 * KIB), BYTES / 2, MADV_RANDOM);
        CHECK((block = realloc(block, 3 * BYTES)) && block[BYTES - 1] == 7);
        free(realloc(block, BYTES / 2));
        settled = round == 50 ? virtual_bytes() : settled;
    }
    CHECK(virtual_bytes() < settled + 2 * BYTES);
}

static size_t locked_kibibytes(void) {
    char text[4 * KIB] = "";
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    CHECK(read(file, text, sizeof text - 1) > 0 && !close(file));
    return strtoul(strstr(text, "VmLck:") + strlen("VmLck:"), NULL, 10);
}

CASE(a_block_is_clean_for_its_next_owner, "native nocuda bare") {
    start_if_wanted();
    static const int advice[] = {MADV_DONTFORK, MADV_WIPEONFORK};
    for (size_t i = 0; i < COUNT_OF(advice); i++) {
        size_t locked = locked_kibibytes();
        void *block = aligned_alloc(64 * KIB, BYTES);
        madvise(block, BYTES, advice[i]);
        CHECK(!mlock(block, 64 * KIB));
        free(block);
        CHECK_EQUAL(locked_kibibytes(), locked);
        unsigned *words = counting(BYTES, 3);
        pid_t child = fork();
        if (!child)
            _exit(!counts_from(words, BYTES, 3));
        check_exits_cleanly(child);
        free(words);
    }
}

CASE(mallinfo2_counts_large_blocks, "native nocuda bare") {
    start_if_wanted();
    struct mallinfo2 before = mallinfo2();
    unsigned *words = counting(BYTES, 0);
    struct mallinfo2 after = mallinfo2();
    CHECK(after.uordblks + after.hblkhd >= before.uordblks + before.hblkhd + BYTES);
    free(words);
}

static void *kept;

static void use_heap_at_exit(void) {
    free(realloc(kept, 2 * MIB));
    free(malloc(BYTES));
}

static void exit_now(int number) {
    exit(number != SIGALRM); /* NOLINT(*-signal-handler,cert-sig30-c): programs do. */
}

CASE(exit_from_a_signal_handler_does_not_hang, NO_CUDA) {
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child) {
            check_exits_cleanly(child);
            continue;
        }
        kept = touched(MIB);
        atexit(use_heap_at_exit);
        free(malloc(BYTES));
        signal(SIGALRM, exit_now);
        ualarm(2000, 0);
        for (;;)
            free(malloc(round % 2 ? 100 * KIB : BYTES));
    }
}

static void *allocate_much(void *unused) {
    free(counting(3 * BYTES, 0));
    return unused;
}

CASE(a_thread_with_the_least_stack_may_allocate_first, EAGER "bare") {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN));
    CHECK(!pthread_create(&thread, &attributes, allocate_much, NULL) &&
          !pthread_join(thread, NULL));
}

CASE_SAYING(a_fork_that_cannot_find_the_guard_pages_fails_and_kills_nobody, EAGER, "cannot fork") {
    unsigned *words = aligned_alloc(64 * KIB, MIB);
    CHECK_OWNED(words);
    fill(words, MIB, 0);
    CHECK(!pkey_mprotect(words, 64 * KIB, PROT_NONE, -1));
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
    CHECK(fork() < 0 && errno == ENOMEM);
}

CASE(a_file_that_was_mapped_over_a_block_goes_with_it, NO_CUDA) {
    int file = memfd_create("data", 0);
    char *block = aligned_alloc(64 * KIB, BYTES);
    CHECK_KIND(block, UMSHIM_KIND_UNREGISTERED);
    CHECK(!ftruncate(file, BYTES) &&
          mmap(block, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == block);
    uintptr_t address = (uintptr_t)memset(block, 1, BYTES);
    free(block);
    char *heir = calloc(1, BYTES);
    CHECK_EQUAL(heir[BYTES / 2], 0);
    heir[BYTES / 2] = 2;
    char byte = 0;
    CHECK(pread(file, &byte, 1, (off_t)((uintptr_t)heir + BYTES / 2 - address)) == 1 && byte == 1);
    free(heir);
}

CASE(no_thread_that_the_shim_starts_takes_the_programs_signals, EAGER "bare") {
    sigset_t set;
    int taken = 0;
    free(counting(MIB, 0));
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    usleep(20000);
    CHECK(!sigwait(&set, &taken) && taken == SIGTERM);
}

static off_t bytes_after_a_warning(int file) {
    struct stat status;
    CHECK_EQUAL(umshim_set("limit", "much"), UMSHIM_INVALID);
    return fstat(file, &status) ? -1 : status.st_size;
}

CASE(messages_follow_a_redirection_and_spare_a_data_file, NO_CUDA) {
    close(STDERR_FILENO);
    int data = memfd_create("data", 0);
    CHECK_EQUAL(data, STDERR_FILENO);
    CHECK_EQUAL(bytes_after_a_warning(data), 0);
    int log = memfd_create("log", 0);
    dup2(log, STDERR_FILENO);
    /* NOLINTBEGIN(clang-analyzer-*): Python's subprocess does this. */
    pid_t child = vfork();
    if (!child)
        _exit(dup2(STDOUT_FILENO, STDERR_FILENO) < 0);
    /* NOLINTEND(clang-analyzer-*) */
    check_exits_cleanly(child);
    CHECK(bytes_after_a_warning(log) > 0);
}
