/* Workloads that need no GPU. */
#include "tests/bench/bench.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL_PAIRS 10000000

static void small_pairs(size_t index) {
    void *blocks[64] = {0};
    uint32_t random = (uint32_t)index + 1;
    for (size_t step = 0; step < SMALL_PAIRS; step++) {
        random = random * 1664525 + 1013904223;
        free(blocks[step % COUNT_OF(blocks)]);
        blocks[step % COUNT_OF(blocks)] = malloc(16 + (random >> 23));
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

/* Argument: threads. Nanoseconds a pair. */
static double small(void) {
    void *large = malloc(MIB); /* So that free has blocks to tell these from. */
    bench_check_owned(large);
    double seconds = bench_in_threads(bench_argument(0), small_pairs);
    free(large);
    return seconds * 1e9 / SMALL_PAIRS;
}

static double mixed(void) {
    return bench_mixed_pairs(malloc, free);
}

/* Arguments: live blocks, and the log of the smallest size; sizes span 4 doublings. Nanoseconds a
 * pair. */
static double crowded(void) {
    static void *blocks[100000];
    size_t live = bench_argument(0);
    unsigned low = (unsigned)bench_argument(1);
    uint64_t random = 1;
    uint64_t began = 0;
    for (size_t step = 0; step < 1000000; step++) {
        if (step == 500000)
            began = clock_now();
        void **slot = &blocks[random_next(&random) % live];
        free(*slot);
        *slot = malloc(random_size(&random, low, low + 4));
    }
    bench_check_owned(blocks[0]);
    return seconds_since(began) * 1e9 / 500000;
}

/* Argument: MiB. Milliseconds to allocate, touch and free, once warm. */
static double touch(void) {
    size_t bytes = bench_argument(0) * MIB;
    double times[7];
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        uint64_t began = clock_now();
        char *block = malloc(bytes);
        bench_touch(block, bytes);
        bench_check_owned(block);
        free(block);
        times[round] = seconds_since(began) * 1e3;
    }
    return bench_quantile(times, COUNT_OF(times), 0.5);
}

/* Argument: MiB. Milliseconds to grow to that in steps of 64 KiB, writing each. */
static double grow(void) {
    uint64_t began = clock_now();
    char *block = NULL;
    for (size_t bytes = 0; bytes < bench_argument(0) * MIB; bytes += 64 * KIB) {
        CHECK((block = realloc(block, bytes + 64 * KIB)));
        bench_touch(block + bytes, 64 * KIB);
    }
    double seconds = seconds_since(began);
    bench_check_owned(block);
    free(block);
    return seconds * 1e3;
}

/* Milliseconds to calloc 8 GiB, touch a page in each MiB, and free it. */
static double sparse(void) {
    uint64_t began = clock_now();
    char *block = calloc(8, GIB);
    bench_check_owned(block);
    for (size_t offset = 0; offset < 8 * GIB; offset += MIB)
        bench_touch(block + offset, 1);
    free(block);
    return seconds_since(began) * 1e3;
}

/* Microseconds to start /bin/true with this process's environment, and wait for it. */
static double start(void) {
    static double times[300];
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        uint64_t began = clock_now();
        pid_t child = 0;
        CHECK(!posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ));
        waitpid(child, NULL, 0);
        times[round] = seconds_since(began) * 1e6;
    }
    return bench_quantile(times, COUNT_OF(times), 0.5);
}

int main(int count, char **arguments) {
    static const Workload workloads[] = {{"small", small}, {"mixed", mixed}, {"crowded", crowded},
                                         {"touch", touch}, {"grow", grow},   {"sparse", sparse},
                                         {"start", start}};
    (void)count;
    return bench_main(arguments, workloads, COUNT_OF(workloads));
}
