/* Regions with copy clauses, built for OpenACC and for OpenMP. */
#include "tests/bench/bench.h"

enum { PLAIN, TUNED, HOST_WORK, STATIC_ARRAYS };

#define STATIC_COUNT (4 * MIB)

static double *filled(size_t count, double *in_static_data) {
    double *values = in_static_data ? in_static_data : malloc(count * sizeof *values);
    if (!in_static_data)
        bench_check_owned(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(i % 100);
    return values;
}

static void run_region(double *a, const double *b, const double *c, int n) {
#ifdef _OPENACC
#pragma acc parallel loop copyin(b [0:n], c [0:n]) copyout(a [0:n])
#else
#pragma omp target teams distribute parallel for simd map(to : b [0:n], c [0:n]) map(from : a [0:n])
#endif
    for (int i = 0; i < n; i++)
        a[i] = b[i] + 3 * c[i];
}

/* Arguments: KiB in each of three arrays, rounds, and one of the forms above. Microseconds of a
 * triad region: the median, or with host work the mean, so that lost bets count. */
static double triad(void) {
    static double statics[3][STATIC_COUNT];
    size_t form = bench_argument(2);
    size_t rounds = bench_argument(1);
    int count = (int)(bench_argument(0) * KIB / sizeof(double));
    bool tuned = form == TUNED;
    bool is_static = form == STATIC_ARRAYS;
    CHECK(!is_static || (size_t)count <= STATIC_COUNT);
    double *a = filled((size_t)count, is_static ? statics[0] : NULL);
    double *b = filled((size_t)count, is_static ? statics[1] : NULL);
    double *c = filled((size_t)count, is_static ? statics[2] : NULL);
    double *times = calloc(rounds, sizeof *times);
    double total = 0;
#ifdef _OPENACC
#pragma acc data copyin(b [0:count], c [0:count]) copyout(a [0:count]) if (tuned)
#else
#pragma omp target data map(to : b [0:count], c [0:count]) map(from : a [0:count]) if (tuned)
#endif
    for (size_t round = 0; round < rounds; round++) {
        uint64_t began = clock_now();
        run_region(a, b, c, count);
        for (int i = 0; form == HOST_WORK && i < count; i++)
            b[i] = a[i] - 3 * c[i];
        times[round] = seconds_since(began) * 1e6;
        total += round ? times[round] : 0;
    }
    (void)tuned;
    CHECK_EQUAL(a[count - 1], 4 * ((count - 1) % 100));
    double result =
        form == HOST_WORK ? total / (double)(rounds - 1) : bench_quantile(times, rounds, 0.5);
    free(times);
    return result; // NOLINT(clang-analyzer-unix.Malloc): the process ends
}

int main(int count, char **arguments) {
    (void)count;
    return bench_main(arguments, &(Workload){"triad", triad}, 1);
}
