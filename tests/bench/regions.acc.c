/* OpenACC workloads. */
#include "tests/bench/bench.h"

static double *filled(size_t count) {
    double *values = malloc(count * sizeof *values);
    bench_check_owned(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(i % 100);
    return values;
}

/* Arguments: KiB in each of three arrays, rounds, and 1 for one data region around them all.
 * Microseconds of the median triad region with copy clauses. */
static double triad(void) {
    int count = (int)(bench_argument(0) * KIB / sizeof(double));
    size_t rounds = bench_argument(1);
    bool tuned = bench_argument(2);
    double *a = filled((size_t)count);
    double *b = filled((size_t)count);
    double *c = filled((size_t)count);
    double *times = calloc(rounds, sizeof *times);
#pragma acc data copyin(b [0:count], c [0:count]) copyout(a [0:count]) if (tuned)
    for (size_t round = 0; round < rounds; round++) {
        uint64_t began = clock_now();
#pragma acc parallel loop copyin(b [0:count], c [0:count]) copyout(a [0:count])
        for (int i = 0; i < count; i++)
            a[i] = b[i] + 3 * c[i];
        times[round] = seconds_since(began) * 1e6;
    }
    (void)tuned;
    CHECK_EQUAL(a[count - 1], 4 * ((count - 1) % 100));
    double median = bench_quantile(times, rounds, 0.5);
    free(a);
    free(b);
    free(c);
    free(times);
    return median;
}

int main(int count, char **arguments) {
    (void)count;
    return bench_main(arguments, &(Workload){"triad", triad}, 1);
}
