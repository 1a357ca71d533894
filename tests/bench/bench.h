/* What the benchmark programs share. Each prints one number; tests/bench/run compares them. */
#pragma once

#include "tests/harness/gpu.h"
#include "tests/harness/random.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    double (*measure)(void);
} Workload;

/* Runs the workload that the first argument names. */
int bench_main(char **arguments, const Workload *workloads, size_t count);

/* The numbers that follow its name, from 0. */
size_t bench_argument(size_t index);

/* Under the shim, fails unless the shim owns `pointer`: a fall-back would be measured otherwise. */
void bench_check_owned(const void *pointer);

/* Runs `work` on each thread at once, and returns the seconds that took. */
double bench_in_threads(size_t count, void (*work)(size_t index));

static inline double seconds_since(uint64_t began) {
    return (double)(clock_now() - began) / (double)SECOND;
}

/* Sorts `values`, and returns the one at that fraction of them. */
double bench_quantile(double *values, size_t count, double fraction);

void bench_touch(char *block, size_t bytes);

/* The warm large pair: 16 blocks (4, with many threads) of 64 KiB to 256 MiB for each thread,
 * replaced at random. Arguments: threads, pairs a thread, and 1 if threads also free each other's.
 * Returns nanoseconds a pair. */
double bench_mixed_pairs(void *(*allocate)(size_t bytes), void (*release)(void *block));
