/* What managed memory costs the host, and what an allocation leaves to others. */
#include "shim/base/spans.h"
#include "tests/harness/random.h"
#include "tests/harness/whereabouts.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES (8 * MIB)
#define HUGE (512 * MIB)
#define LITTLE (40 * MIB)

static void check_in_child(bool (*holds)(const unsigned *words), const unsigned *words) {
    int status = -1;
    pid_t child = fork();
    if (!child)
        _exit(!holds(words));
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static bool is_zero(const void *start, size_t bytes) {
    return !*(const char *)start && !memcmp(start, (const char *)start + 1, bytes - 1);
}

static bool begins_with_seven(const unsigned *words) {
    return words[0] == 7 && is_zero(words + 1, BYTES);
}

static size_t peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss * KIB;
}

CASE(untouched_memory_stays_so, "managed native") {
    gpu_start(0);
    void *device = gpu_allocate(BYTES);
    OK(api.cuMemcpyHtoD(device, counting(BYTES, 0), BYTES));
    size_t before = peak_bytes();
    for (int round = 0; round < 2; round++) {
        unsigned *words = calloc(1, HUGE);
        CHECK_OWNED(words);
        CHECK_EQUAL(words[0], 0);
        words[0] = 7;
        words[HUGE / 8] = 8;
        check_in_child(begins_with_seven, words);
        CHECK(!madvise((void *)align_up((uintptr_t)(words + 1), 64 * KIB), HUGE - MIB,
                       MADV_DONTNEED));
        CHECK_EQUAL(words[HUGE / 8], 0);
        free(words);
    }
    unsigned *grown = calloc(1, HUGE / 2);
    grown[0] = 7;
    grown = realloc(grown, 2 * HUGE);
    CHECK_OWNED(grown);
    CHECK(peak_bytes() - before < LITTLE);
    CHECK(begins_with_seven(grown));
    free(grown);
}

CASE(calloc_stays_sparse_once_kernels_have_run, "managed native") {
    gpu_start(0);
    counting_on_gpu(BYTES, 0);
    size_t before = peak_bytes();
    for (int round = 0; round < 40; round++) {
        unsigned *words = calloc(1, HUGE);
        CHECK_OWNED(words);
        CHECK(is_zero(words + HUGE / 8, 2 * MIB) && !words[HUGE / 8]++);
        free(words);
    }
    for (int round = 0; round < 20; round++)
        CHECK_OWNED(calloc(1, 12 * MIB));
    CHECK(peak_bytes() - before < LITTLE);
}

static void *allocate_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    void *block = calloc(1, LITTLE);
    CHECK_OWNED(block);
    block = realloc(block, 3 * LITTLE);
    CHECK_OWNED(block);
    free(block);
    return unused;
}

CASE(no_thread_is_cancelled_inside_calloc, "managed native UMSHIM_PIN_LIMIT=150M") {
    pthread_t thread;
    void *result = PTHREAD_CANCELED;
    gpu_start(0);
    free(malloc(LITTLE));
    CHECK(!pthread_create(&thread, NULL, allocate_while_cancelled, NULL) &&
          !pthread_join(thread, &result));
    CHECK(!result);
    free(counting(LITTLE, 0));
}

CASE(a_child_takes_no_room_for_zeros, "host native") {
    gpu_start(0);
    unsigned *words = calloc(1, HUGE);
    CHECK_OWNED(words);
    memset(words, 0, HUGE);
    words[0] = 7;
    size_t before = peak_bytes();
    check_in_child(begins_with_seven, words);
    CHECK(peak_bytes() - before < LITTLE);
    free(words);
}

CASE(calloc_clears_what_the_driver_has_recycled, "standin managed STANDIN_RECYCLES=1") {
    gpu_start(0);
    for (size_t bytes = 100 * KIB; bytes < 200 * MIB; bytes *= 7) {
        void *block = calloc(1, bytes);
        CHECK_OWNED(block);
        CHECK(is_zero(block, bytes));
    }
}

static bool has_one_in_the_middle(const unsigned *words) {
    return words[LITTLE / 8] == 1;
}

/* The CPU has touched none of it. */
static void check_write_is_seen(unsigned *words) {
    CHECK_OWNED(words);
    OK(api.cuCtxSynchronize());
    check_in_child(has_one_in_the_middle, words);
    free(words);
    words = calloc(1, LITTLE);
    CHECK_OWNED(words);
    CHECK(is_zero(words, LITTLE));
    free(words);
}

CASE(what_a_fill_wrote_is_not_taken_for_untouched, "managed") {
    gpu_start(0);
    unsigned *words = calloc(1, LITTLE);
    OK(api.cuMemsetD8(words + LITTLE / 8, 1, 1));
    check_write_is_seen(words);
}

CASE(nor_is_what_a_kernel_wrote, "managed UMSHIM_PREFETCH=never") {
    gpu_start(0);
    unsigned *words = calloc(1, LITTLE);
    gpu_add_one(words + LITTLE / 8, 1, NULL);
    check_write_is_seen(words);
}

CASE(even_through_a_pointer_in_device_memory, "managed") {
    gpu_start(0);
    unsigned *words = calloc(1, LITTLE);
    Matrix *matrix = gpu_allocate(sizeof *matrix);
    unsigned **rows = gpu_allocate(sizeof *rows);
    OK(api.cuMemcpyHtoD(rows, &(unsigned *){words + LITTLE / 8}, sizeof *rows));
    OK(api.cuMemcpyHtoD(matrix, &(Matrix){rows, 1, 1}, sizeof *matrix));
    OK(gpu_launch(gpu_kernel("add_one_to_rows"), 1, NULL, (void *[]){&matrix}));
    check_write_is_seen(words);
}

static bool counts_from_one(const unsigned *words) {
    return counts_from(words, BYTES, 1);
}

CASE(what_a_fork_brought_home_is_sent_again, "moving native") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(BYTES, 1);
    for (int launch = 0; launch < 40; launch++)
        OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&words, &words, &words}));
    CHECK_ON_GPU(words, BYTES);
    check_in_child(counts_from_one, words);
    run_kernel_on(words, BYTES);
    CHECK_EQUAL(bytes_missed(), 0);
    CHECK_ON_GPU(words, BYTES);
}

static void check_untouched_buffer_takes_no_room(void) {
    gpu_start(0);
    void *buffers[] = {malloc(90 * MIB), malloc(90 * MIB), malloc(90 * MIB)};
    counting_on_gpu(LITTLE, 0);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        CHECK_OWNED(buffers[i]);
        free(buffers[i]);
    }
}

CASE(an_untouched_buffer_takes_no_room_on_the_gpu,
     "moving native UMSHIM_LIMIT=100M STANDIN_GPU_MIB=100") {
    check_untouched_buffer_takes_no_room();
}

CASE(nor_on_the_host, "managed native UMSHIM_PIN_LIMIT=100M") {
    check_untouched_buffer_takes_no_room();
}

CASE(what_has_no_room_is_not_paged_in_either, "managed native UMSHIM_LIMIT=50M") {
    gpu_start(0);
    unsigned *arrays[] = {counting(LITTLE, 0), counting(LITTLE, 0)};
    for (int launch = 0; launch < 40; launch++)
        run_kernel_on(arrays[launch % 2], LITTLE);
    CHECK(bytes_on_gpu(arrays[0], LITTLE) + bytes_on_gpu(arrays[1], LITTLE) <= 50 * MIB);
    CHECK(bytes_moved() <= 50 * MIB);
    free(arrays[0]);
    run_kernel_on(arrays[1], LITTLE);
    CHECK_ON_GPU(arrays[1], LITTLE);
    CHECK(counts_from(arrays[1], LITTLE, 21));
}

static size_t free_on_gpu(void) {
    size_t available = 0;
    size_t total = 0;
    OK(api.cuMemGetInfo(&available, &total));
    return available;
}

CASE(what_no_kernel_uses_is_free_when_the_program_asks,
     "standin managed native STANDIN_GPU_MIB=400") {
    gpu_start(0);
    void *device = gpu_allocate(LITTLE);
    unsigned *used = counting_on_gpu(LITTLE, 0);
    unsigned *copied = counting(LITTLE, 0);
    size_t before = free_on_gpu();
    for (int round = 0; round < 10; round++)
        OK(api.cuMemcpyHtoD(device, copied, LITTLE));
    CHECK_ON_GPU(copied, LITTLE);
    free(counting_on_gpu(2 * LITTLE, 0));
    CHECK_EQUAL(free_on_gpu(), before);
    CHECK_ON_GPU(used, LITTLE);
    CHECK(counts_from(copied, LITTLE, 0));
}

CASE(neighbours_share_nothing_that_moves_as_one, "managed") {
    gpu_start(0);
    Span arrays[300];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        size_t bytes = random_size(&random, 16, 23);
        void *array = malloc(bytes);
        CHECK_OWNED(array);
        size_t unit = bytes > MIB ? 2 * MIB : 64 * KIB;
        arrays[i] =
            (Span){align_down((uintptr_t)array, unit), align_up((uintptr_t)array + bytes, unit)};
        for (size_t other = 0; other < i; other++)
            CHECK(!span_overlaps(arrays[i], arrays[other]));
    }
}

static void advise_and_free(void *words) {
    OK(api.cuMemAdvise(words, MIB / 2, CU_MEM_ADVISE_SET_READ_MOSTLY, 0));
    OK(api.cuMemAdvise(words, MIB / 2, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    OK(api.cuMemAdvise(words, MIB / 2, CU_MEM_ADVISE_SET_ACCESSED_BY, 1));
    free(words);
}

static void register_and_free_in_callback(void *words) {
    OK(api.cuMemHostRegister(words, MIB / 2, 0));
    OK(api.cuMemHostUnregister(words));
    OK(api.cuLaunchHostFunc(NULL, free, words));
    OK(api.cuCtxSynchronize());
}

CASE(advice_ends_with_its_allocation, "standin managed native sanitized STANDIN_DEVICES=2") {
    void (*const ways[])(void *) = {advise_and_free, register_and_free_in_callback};
    gpu_start(0);
    for (size_t i = 0; i < 2 * COUNT_OF(ways); i++) {
        size_t bytes = i % 2 ? BYTES : MIB / 2;
        unsigned *words = counting(bytes, 0);
        uintptr_t address = (uintptr_t)words;
        ways[i / 2](words);
        CHECK(STANDIN(advised_bytes)((void *)address, bytes) >= MIB / 2);
        words = counting_on_gpu(bytes, 0);
        CHECK_EQUAL(words, address);
        CHECK_EQUAL(STANDIN(advised_bytes)(words, bytes), 0);
        free(words);
    }
}

CASE(dead_contents_stay_off_the_link, "standin managed native") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(LITTLE, 0);
    uintptr_t address = (uintptr_t)words;
    free(words);
    size_t before = bytes_moved();
    words = counting(LITTLE, 4);
    CHECK_EQUAL(words, address);
    CHECK_EQUAL(bytes_moved(), before);
    run_kernel_on(words, LITTLE);
    CHECK(counts_from(words, LITTLE, 5));
}

CASE(calloc_clears_all_that_was_discarded, "managed native") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(LITTLE, 0);
    uintptr_t address = (uintptr_t)words;
    free(words);
    words = calloc(1, LITTLE + MIB);
    CHECK_OWNED(words);
    CHECK(span_holds((Span){address - MIB, address + MIB}, (uintptr_t)words));
    CHECK(is_zero(words, LITTLE + MIB));
}

CASE(calloc_clears_where_the_driver_cannot_discard, "standin managed native driver=12040") {
    gpu_start(0);
    free(counting_on_gpu(LITTLE, 0));
    void *block = calloc(1, LITTLE);
    CHECK_OWNED(block);
    CHECK(is_zero(block, LITTLE));
    free(block);
}
