/* What is particular to migrating memory: where it can be had, and what keeps it home. */
#include "tests/harness/whereabouts.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#define BYTES (6 * MIB)
#define NO_MANAGED "standin migrating UMSHIM_MEMORY=auto STANDIN_NO_MANAGED=3 "

static void check_large_blocks_are(int kind) {
    void *block = malloc(BYTES);
    CHECK_KIND(block, kind);
    if (kind == UMSHIM_KIND_UNREGISTERED)
        return;
    gpu_start(0);
    check_kernel_reaches(block, BYTES);
}

CASE(auto_takes_it_where_there_is_no_managed_memory, NO_MANAGED) {
    check_large_blocks_are(UMSHIM_KIND_MIGRATING);
}

CASE(auto_leaves_it_where_kernels_reach_any_memory, NO_MANAGED "STANDIN_PAGEABLE=1") {
    check_large_blocks_are(UMSHIM_KIND_REGISTERED);
}

static void give_up_rights(void) {
    gpu_load();
    if (!geteuid())
        CHECK(!setuid(65534));
    if (syscall(SYS_userfaultfd, O_CLOEXEC) >= 0 || !access("/dev/userfaultfd", W_OK))
        skip("this user may use userfaultfd");
}

/* Where it cannot be had, auto falls back in silence, and naming it is an error. */
#define UNAVAILABLE(name, how, says, prepare)                                                      \
    CASE(auto_falls_back_##name, NO_MANAGED how) {                                                 \
        prepare;                                                                                   \
        check_large_blocks_are(UMSHIM_KIND_REGISTERED);                                            \
    }                                                                                              \
    CASE_SAYING(it_is_refused_##name, "standin migrating " how,                                    \
                "UMSHIM_MEMORY is migrating: .*" says ".* would allow it") {                       \
        prepare;                                                                                   \
        check_large_blocks_are(UMSHIM_KIND_UNREGISTERED);                                          \
    }

UNAVAILABLE(without_rights, "", "unprivileged_userfaultfd=1", give_up_rights())
UNAVAILABLE(on_an_old_driver, "driver=12040", "CUDA 12.5", )
UNAVAILABLE(without_host_handles, "STANDIN_NO_HOST_HANDLES=1", "NOT_SUPPORTED", )
UNAVAILABLE(after_a_failed_check, "STANDIN_UNMAP_TAKES_CPU_SIDE=1", "the CPU's mappings", )
UNAVAILABLE(without_peer_access, "STANDIN_DEVICES=2 STANDIN_NO_PEERS=1", "CUDA_VISIBLE_DEVICES", )

CASE(it_moves_at_whatever_address_the_driver_gives,
     "standin migrating STANDIN_IGNORE_WANTED_ADDRESS=1") {
    gpu_start(0);
    CHECK((uintptr_t)counting_on_gpu(BYTES, 0) < 64 * GIB);
}

static void *take_and_release(void *index) {
    for (size_t granules = 1; granules < 6; granules++) {
        void *block = malloc(granules * 16 * MIB);
        CHECK_OWNED(block);
        free(block);
        CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    }
    return index;
}

static void *map_page(uintptr_t address, int flags) {
    return mmap((void *)address, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
                0);
}

/* The landing is a hole for a moment, which an ordinary mapping must never get. */
CASE(new_handles_land_in_one_place_far_from_other_mappings, "standin migrating sanitized") {
    gpu_start(0);
    CHECK_OWNED(malloc(BYTES));
    uintptr_t landing = STANDIN(landing)();
    run_in_threads(4, take_and_release);
    CHECK_EQUAL(STANDIN(landing)(), landing);
    CHECK(landing && llabs((intptr_t)map_page(0, 0) - (intptr_t)landing) > (long long)(64 * GIB));
}

static unsigned *_Atomic intruder;

static void *intrude(void *landing) {
    void *page = MAP_FAILED;
    while (page == MAP_FAILED)
        page = map_page((uintptr_t)landing, MAP_FIXED_NOREPLACE);
    fill(page, KIB, 7);
    intruder = page;
    return NULL;
}

CASE(a_mapping_that_asks_for_the_landing_keeps_it, "standin migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, intrude, (void *)STANDIN(landing)()));
    for (int round = 0; round < 500 && !intruder; round++)
        take_and_release(NULL);
    if (!intruder)
        skip("no other thread ran while the landing was a hole");
    take_and_release(NULL);
    CHECK(counts_from(words, BYTES, 0) && counts_from(intruder, KIB, 7));
    CHECK(STANDIN(landing)() != (uintptr_t)intruder);
}

static volatile unsigned *_Atomic watched;
static volatile sig_atomic_t glances;

static void glance(int signal) {
    (void)signal;
    size_t index = (size_t)glances * 400 * KIB;
    if (glances < 40 && watched[index] == index)
        glances++;
}

static void *take_until_done(void *unused) {
    while (watched)
        take_and_release(NULL);
    return unused;
}

/* Each call that changes mappings takes a lock, once kernels reach host memory. */
CASE(a_signal_handler_may_touch_it_during_a_change_of_mappings, "standin migrating") {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    gpu_start(0);
    unsigned *words = counting_on_gpu(64 * MIB, 0);
    watched = words;
    void *page = map_page(0, 0);
    pthread_t allocator;
    CHECK(!pthread_create(&allocator, NULL, take_until_done, NULL));
    CHECK(signal(SIGALRM, glance) != SIG_ERR && umshim_counter("reaches"));
    CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL));
    for (int round = 0; round < 20; round++) {
        CHECK_EQUAL(umshim_prefetch(words, 64 * MIB, 0, NULL), UMSHIM_OK);
        CHECK_ON_GPU(words, 64 * MIB);
        glances = 0;
        pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
        while (glances < 40)
            CHECK(!mprotect(page, 1, PROT_READ));
        pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    }
    watched = NULL;
    CHECK(!pthread_join(allocator, NULL));
}

CASE(a_landing_that_the_driver_keeps_is_replaced, "standin migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    STANDIN(fail)("cuMemUnmap");
    CHECK_OWNED(malloc(100 * MIB));
    STANDIN(fail)(NULL);
    CHECK_OWNED(malloc(100 * MIB));
    CHECK(counts_from(words, BYTES, 0));
    CHECK_AT_HOME(words, BYTES);
}

CASE(a_glance_borrows_and_a_sweep_brings_it_home, "migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(100 * MIB, 0);
    CHECK_EQUAL(words[10 * MIB], 10 * MIB);
    CHECK_ON_GPU(words, 100 * MIB);
    CHECK_EQUAL(umshim_counter("lent_bytes"), 64 * KIB);
    for (size_t i = 0; i < 25 * MIB; i += KIB)
        CHECK_EQUAL(words[i], i);
    CHECK_AT_HOME(words, 100 * MIB);
    CHECK(umshim_counter("lent_bytes") <= (int64_t)(2 * MIB));
    CHECK(umshim_counter("returned_bytes") >= (int64_t)(100 * MIB));
    CHECK_EQUAL(umshim_counter("gpu_bytes"), 0);
}

CASE(every_handle_is_released, "migrating") {
    gpu_start(0);
    unsigned *arrays[] = {counting_on_gpu(70 * MIB, 0), counting_on_gpu(100 * KIB, 0)};
    for (int step = 0; step < 5; step++) {
        arrays[0][10 * MIB]++; /* Its piece is split. */
        run_kernel_on(arrays[0], 70 * MIB);
    }
    CHECK_EQUAL(bytes_on_gpu(arrays[0], 70 * MIB), 68 * MIB);
    arrays[0][0]++;
    free(arrays[0]);
    free(arrays[1]);
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    CHECK(!umshim_counter("held_bytes") && !umshim_counter("gpu_bytes"));
    CHECK(!STANDIN(count) || !STANDIN(count)("handle bytes"));
    check_kernel_reaches(counting(70 * MIB, 0), 70 * MIB);
}

CASE(registering_brings_it_home_for_good, "migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    OK(api.cuMemHostRegister(words, BYTES, 0));
    CHECK_AT_HOME(words, BYTES);
    CHECK_EQUAL(umshim_prefetch(words, BYTES, 0, NULL), UMSHIM_OK);
    run_kernel_on(words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    CHECK(counts_from(words, BYTES, 1));
}

CASE(a_preference_for_the_host_can_be_taken_back, "migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    OK(umshim_advise(words, BYTES, UMSHIM_SET_PREFERRED_LOCATION, UMSHIM_HOST));
    run_kernel_on(words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    OK(umshim_advise(words, BYTES, UMSHIM_UNSET_PREFERRED_LOCATION, UMSHIM_HOST));
    for (int launch = 0; launch < 8; launch++)
        run_kernel_on(words, BYTES);
    CHECK_ON_GPU(words, BYTES);
}

CASE(a_launch_does_not_wait_for_a_kernel_that_waits_for_it, "migrating") {
    gpu_start(0);
    unsigned *arrays[8];
    CUstream stream = gpu_stream();
    Gate gate = gate_close(gpu_stream());
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        gpu_add_one(arrays[i] = counting(BYTES, 0), BYTES / sizeof(unsigned), stream);
    gate_open(gate);
    CHECK_AT_HOME(arrays[0], BYTES);
    run_kernel_on(arrays[0], BYTES);
    CHECK_ON_GPU(arrays[0], BYTES);
    CHECK(counts_from(arrays[0], BYTES, 2) && counts_from(arrays[7], BYTES, 1));
}

CASE_SAYING(a_touch_beside_a_long_kernel_is_told_of, "migrating", "while a long kernel runs") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    Gate gate = gate_close(NULL);
    CHECK_EQUAL(words[3], 3);
    gate_open(gate);
}

CASE_SAYING(it_stays_home_while_a_file_is_open_for_direct_io, "migrating", "O_DIRECT") {
    int file = open("/var/tmp", O_TMPFILE | O_RDWR | O_DIRECT, 0600);
    if (file < 0)
        skip("/var/tmp cannot make such a file");
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    run_kernel_on(words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    close(file);
    run_kernel_on(words, BYTES);
    CHECK_ON_GPU(words, BYTES);
}

/* Pins the range as RDMA would, for as long as the descriptor is open. */
static int pin(void *start, size_t bytes) {
    int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    if (ring < 0 || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
                            &(struct iovec){start, bytes}, 1))
        skip("io_uring cannot pin memory here");
    return ring;
}

CASE_SAYING(it_stays_home_while_pages_are_pinned, "migrating", "pinned for RDMA or io_uring") {
    static char buffer[4096];
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    pin(buffer, sizeof buffer);
    run_kernel_on(words, BYTES);
    OK(api.cuMemPrefetchAsync(words, BYTES, 0, NULL));
    CHECK_AT_HOME(words, BYTES);
}

static unsigned *shared;
static Gate busy;

static void *launch_or_pin(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    if (!index) {
        run_kernel_on(shared, BYTES);
        return NULL;
    }
    usleep(200000);
    pin(shared, 4096);
    gate_open(busy);
    return NULL;
}

CASE(so_it_does_if_they_are_pinned_while_the_move_waits, "migrating UMSHIM_LOG=error") {
    gpu_start(0);
    shared = counting(BYTES, 0);
    busy = gate_close(NULL);
    run_in_threads(2, launch_or_pin);
    CHECK_AT_HOME(shared, BYTES);
}

static void *split_or_protect(void *index) {
    size_t page = (size_t)getpagesize();
    OK(api.cuCtxSetCurrent(gpu_context));
    if (!index) {
        for (int step = 0; step < 5; step++) {
            shared[10 * MIB]++;
            run_kernel_on(shared, page);
        }
        return NULL;
    }
    while (umshim_counter("gpu_bytes") > (int64_t)(70 * MIB) && !umshim_counter("holds"))
        continue;
    CHECK(!mprotect((void *)align_up((uintptr_t)(shared + 15 * MIB), page), page, PROT_NONE));
    return NULL;
}

CASE(a_protection_is_kept_while_a_piece_is_split, "migrating") {
    int pipes[2];
    gpu_start(0);
    shared = counting_on_gpu(70 * MIB, 0);
    run_in_threads(2, split_or_protect);
    void *guard = (void *)align_up((uintptr_t)(shared + 15 * MIB), (size_t)getpagesize());
    CHECK(!pipe(pipes) && write(pipes[1], guard, 1) < 0);
}

CASE(what_launches_no_longer_name_comes_home_where_it_is_used, "migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(70 * MIB, 0);
    unsigned *other = counting_on_gpu(BYTES, 0);
    for (int step = 0; step < 500; step++) {
        run_kernel_on(other, 4);
        words[100]++;
    }
    CHECK_EQUAL(words[100], 600);
    CHECK(umshim_counter("lent_bytes") < (int64_t)(64 * KIB * 60));
    CHECK(bytes_on_gpu(words, 70 * MIB) >= 68 * MIB);
}

static void add_one_to_some(void *words) {
    for (size_t i = 0; i < 64 * KIB; i++)
        ((volatile unsigned *)words)[i]++;
}

static void check_callback_writes_arrive(void) {
    gpu_start(0);
    unsigned *words = counting_on_gpu(MIB, 0);
    OK(api.cuLaunchHostFunc(NULL, add_one_to_some, words));
    run_kernel_on(words, MIB);
    CHECK(umshim_counter("lent_bytes") <= (int64_t)(4 * MIB));
    CHECK(counts_from(words, 256 * KIB, 2));
}

CASE(a_loan_lasts_however_slow_the_link, "standin migrating STANDIN_LINK_MICROSECONDS=40000") {
    check_callback_writes_arrive();
}

CASE(writes_arrive_where_the_driver_cannot_compile, "standin migrating STANDIN_NO_COMPILER=1") {
    check_callback_writes_arrive();
    CHECK(STANDIN(count)("cuMemcpyAsync") > 10000);
}

CASE(an_allocation_during_a_capture_gets_its_room, "standin migrating STANDIN_GPU_MIB=100") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(70 * MIB, 0);
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    gpu_allocate(90 * MIB);
    OK(api.cuStreamEndCapture(stream, &graph));
    CHECK(counts_from(words, 70 * MIB, 0));
}

CASE(pages_that_are_pinned_while_it_is_away_stay_in_step, "migrating") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    /* Far from the start, which placement borrows to look for pointers if the CPU was near. */
    unsigned at = 3 * MIB / sizeof *words;
    pin(words + at - 1000, 200 * KIB);
    for (unsigned round = 0; round < 3; round++) {
        int64_t lent = umshim_counter("lent_bytes");
        words[at] += 10;
        run_kernel_on(words, BYTES);
        CHECK_EQUAL(words[at], at + 11 * (round + 1));
        CHECK_EQUAL(umshim_counter("lent_bytes"), lent); /* They are the same pages. */
    }
    CHECK(counts_from(words, at * sizeof *words, 3));
    CHECK(counts_from(words + at + 1, BYTES - (at + 1) * sizeof *words, at + 4));
}

CASE(all_memory_may_be_locked, "migrating standin") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    if (geteuid() || mlockall(MCL_FUTURE))
        skip("needs to lock memory without limit");
    run_kernel_on(words, BYTES);
    CHECK_ON_GPU(words, BYTES);
    words[0] += 5;
    run_kernel_on(words, BYTES);
    CHECK(!mlockall(MCL_CURRENT));
    CHECK(words[0] == 7 && counts_from(words + 1, BYTES - sizeof *words, 3));
}

CASE_SAYING(what_a_gpu_fault_has_lost_is_never_made_up, "migrating aborts UMSHIM_LOG=error",
            "was lost there with CUDA_ERROR_ILLEGAL_ADDRESS") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 0);
    gpu_add_one((void *)8, 1, NULL);
    CHECK_EQUAL(api.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQUAL(words[0], 0);
}

CASE(a_program_that_does_not_touch_it_then_exits_as_it_likes, "migrating UMSHIM_LOG=error") {
    gpu_start(0);
    unsigned *arrays[] = {counting_on_gpu(BYTES, 0), counting_on_gpu(BYTES, 0)};
    gpu_add_one((void *)8, 1, NULL);
    CHECK_EQUAL(api.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    free(arrays[0]);
    CHECK_EQUAL(umshim_counter("gpu_bytes") > 0, true);
}
