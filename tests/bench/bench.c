#include "tests/bench/bench.h"

#include "shim/api/umshim.h"

#include <pthread.h>
#include <stdio.h>

#define MOST_THREADS 64
#define LIVE_BLOCKS 16

static char **numbers;

int bench_main(char **arguments, const Workload *workloads, size_t count) {
    CHECK(arguments[1]);
    numbers = arguments + 2;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(workloads[i].name, arguments[1]))
            return printf("%.6g\n", workloads[i].measure()) < 0;
    fail_at(__FILE__, __LINE__, "no workload is named %s", arguments[1]);
}

size_t bench_argument(size_t index) {
    for (size_t i = 0; i <= index; i++)
        CHECK(numbers[i]);
    return strtoul(numbers[index], NULL, 10);
}

void bench_check_owned(const void *pointer) {
    CHECK(pointer);
    if (umshim_active())
        CHECK(umshim_kind(pointer) != UMSHIM_KIND_NONE && umshim_counter("fallbacks") == 0);
}

static void (*thread_work)(size_t index);

static void *run_thread(void *index) {
    thread_work((size_t)index);
    return NULL;
}

double bench_in_threads(size_t count, void (*work)(size_t index)) {
    pthread_t threads[MOST_THREADS];
    uint64_t began = clock_now();
    thread_work = work;
    for (size_t i = 1; i < count; i++)
        CHECK(!pthread_create(&threads[i], NULL, run_thread, (void *)i));
    work(0);
    for (size_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    return seconds_since(began);
}

static int compare(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

double bench_quantile(double *values, size_t count, double fraction) {
    qsort(values, count, sizeof *values, compare);
    return values[(size_t)(fraction * (double)(count - 1))];
}

void bench_touch(char *block, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 4096)
        ((volatile char *)block)[offset] = 1;
}

static struct {
    void *(*allocate)(size_t bytes);
    void (*release)(void *block);
    pthread_barrier_t warm;
    uint64_t began;
    struct {
        _Alignas(64) void *_Atomic blocks[LIVE_BLOCKS];
    } live[MOST_THREADS];
} mixed;

static void replace_blocks(size_t index) {
    size_t threads = bench_argument(0);
    size_t pairs = bench_argument(1);
    bool crossing = bench_argument(2);
    size_t live = threads > 4 ? LIVE_BLOCKS / 4 : LIVE_BLOCKS; /* so that all can be page-locked */
    uint64_t random = index;
    for (size_t step = 0; step < 2 * pairs; step++) {
        if (step == pairs && pthread_barrier_wait(&mixed.warm) != 0)
            mixed.began = clock_now();
        uint64_t choice = random_next(&random);
        size_t base = (size_t)64 * KIB << (choice >> 8 & 0xffff) % 12;
        void *_Atomic *slot = &mixed.live[crossing ? (choice >> 4 & 15) % threads : index]
                                   .blocks[choice & (live - 1)];
        mixed.release(atomic_exchange(slot, mixed.allocate(base + ((choice >> 32) & (base - 1)))));
    }
}

double bench_mixed_pairs(void *(*allocate)(size_t bytes), void (*release)(void *block)) {
    mixed.allocate = allocate;
    mixed.release = release;
    pthread_barrier_init(&mixed.warm, NULL, (unsigned)bench_argument(0));
    bench_in_threads(bench_argument(0), replace_blocks);
    double seconds = seconds_since(mixed.began);
    bench_check_owned(allocate(MIB));
    return seconds * 1e9 / (double)bench_argument(1);
}
