/* The speed of managed memory. Usage: managed MEMORY WORKLOAD MIB [NUMBER]...
 * A workload returns milliseconds. */
#include "tests/bench/bench.h"

#include <stdio.h>
#include <sys/resource.h>

#define ROUNDS 7
#define COPY_ROUNDS 20

typedef enum { MALLOC, REGISTERED, PINNED, MANAGED, ADVISED, MEMORIES } Memory;

static Memory memory;
static CUcontext owner; /* of managed memory; a context apart, as the shim's is */
static CUstream stream;
static CUresult (*discard)(char **starts, size_t *sizes, size_t count, uint64_t flags, CUstream on);
static char *buffer;
static size_t bytes;

static void allocate_managed(void) {
    OK(api.cuCtxSetCurrent(owner));
#if UMSHIM_MANAGED
    static CUresult (*call)(void *, size_t, unsigned);
    if (!call)
        call = gpu_unhooked("cuMemAllocManaged");
    OK(call(&buffer, bytes, CU_MEM_ATTACH_GLOBAL));
#endif
    OK(api.cuCtxSetCurrent(gpu_context));
}

static void allocate(void) {
    if (memory >= MANAGED)
        allocate_managed();
    else if (memory == PINNED)
        OK(api.cuMemHostAlloc(&buffer, bytes, 0));
    else
        buffer = malloc(bytes);
    bench_check_owned(buffer);
    if (memory == REGISTERED)
        OK(api.cuMemHostRegister(buffer, bytes, 0));
    if (memory == ADVISED) {
        OK(api.cuMemAdvise(buffer, bytes, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
        OK(api.cuMemAdvise(buffer, bytes, CU_MEM_ADVISE_SET_ACCESSED_BY, 0));
    }
}

static void release(void) {
    if (memory == REGISTERED)
        OK(api.cuMemHostUnregister(buffer));
    if (memory >= MANAGED) {
        OK(api.cuCtxSetCurrent(owner));
        OK(api.cuMemFree(buffer));
        OK(api.cuCtxSetCurrent(gpu_context));
    } else if (memory == PINNED) {
        OK(api.cuMemFreeHost(buffer));
    } else {
        free(buffer);
    }
}

static void renew(void) {
    release();
    allocate();
}

static void touch(void) {
    bench_touch(buffer, bytes);
}

static void prefetch(CUdevice to) {
    OK(api.cuMemPrefetchAsync(buffer, bytes, to, stream));
}

static void run_kernel(void *words, size_t size) {
    gpu_add_one(words, size / sizeof(unsigned), stream);
    OK(api.cuStreamSynchronize(stream));
}

static void leave_on_gpu(void) {
    prefetch(0);
    run_kernel(buffer, bytes);
}

static double median_of(void (*prepare)(void), void (*timed)(void)) {
    double times[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        if (prepare)
            prepare();
        uint64_t began = clock_now();
        timed();
        times[round] = seconds_since(began) * 1e3;
    }
    return bench_quantile(times, ROUNDS, 0.5);
}

/* The block that follows is what is timed, each time after `prepare`. */
#define TIMED(name, prepare)                                                                       \
    static void name##_once(void);                                                                 \
    static double name(void) {                                                                     \
        return median_of(prepare, name##_once);                                                    \
    }                                                                                              \
    static void name##_once(void)

static void touch_share(size_t thread) {
    size_t share = bytes / bench_argument(1);
    bench_touch(buffer + thread * share, share);
}

/* Argument: threads. */
TIMED(first_touch, renew) {
    bench_in_threads(bench_argument(1), touch_share);
}

TIMED(streaming, touch) {
    uint64_t *words = (void *)buffer;
    for (size_t i = 0, count = bytes / sizeof *words; i < count; i++)
        words[i] += i;
}

TIMED(random_updates, touch) {
    uint64_t *words = (void *)buffer;
    uint64_t random = 1;
    size_t count = bytes / sizeof *words;
    for (size_t i = 0; i < count / 8; i++)
        words[(random_next(&random) >> 32) * count >> 32]++;
}

/* The argument of the next three is 1 to prefetch. */
TIMED(to_gpu, touch) {
    if (bench_argument(1))
        prefetch(0);
    run_kernel(buffer, bytes);
}

TIMED(to_cpu, leave_on_gpu) {
    if (bench_argument(1))
        prefetch(CU_DEVICE_CPU);
    OK(api.cuStreamSynchronize(stream));
    touch();
}

TIMED(resident_launch, leave_on_gpu) {
    if (bench_argument(1))
        prefetch(0);
    run_kernel(buffer, sizeof(unsigned));
}

/* The next owner of a freed block writes it. Argument: 1 to discard it first. */
TIMED(reuse, leave_on_gpu) {
    if (bench_argument(1))
        OK(discard(&buffer, &bytes, 1, 0, stream));
    OK(api.cuStreamSynchronize(stream));
    touch();
}

static double can_discard(void) {
    return discard != NULL;
}

TIMED(new_block, NULL) {
    renew();
}

static long major_faults(void) {
    struct rusage usage;
    CHECK(!getrusage(RUSAGE_SELF, &usage));
    return usage.ru_majflt;
}

enum { UP = 1, DOWN = 2 };

/* Arguments: UP, DOWN or both; 1 for cuMemcpy, which names no direction; and 1 for an untouched
 * buffer each time. A CPU pass follows and is timed too, since it pays for pages that have moved.
 * Returns the mean, so that the shim's lost bets count. Sets `*faults` to a round's major ones. */
static double copy_rounds(double *faults) {
    size_t ways = bench_argument(1);
    bool generic = bench_argument(2);
    void *device = gpu_allocate(bytes);
    double total = 0;
    touch();
    for (size_t round = 0; round <= COPY_ROUNDS; round++) {
        if (bench_argument(3))
            renew();
        long faults_before = major_faults();
        uint64_t began = clock_now();
        if (ways & UP)
            OK((generic ? api.cuMemcpy : api.cuMemcpyHtoD)(device, buffer, bytes));
        if (ways == (UP | DOWN))
            gpu_add_one(device, bytes / sizeof(unsigned), NULL);
        if (ways & DOWN)
            OK((generic ? api.cuMemcpy : api.cuMemcpyDtoH)(buffer, device, bytes));
        OK(api.cuCtxSynchronize());
        touch();
        total += round ? seconds_since(began) * 1e3 : 0;
        *faults += round ? (double)(major_faults() - faults_before) / COPY_ROUNDS : 0;
    }
    return total / COPY_ROUNDS;
}

static double copies(void) {
    return copy_rounds(&(double){0});
}

/* Prints the major faults first: pages that come back from the GPU count as such. */
static double copies_with_faults(void) {
    double faults = 0;
    double time = copy_rounds(&faults);
    printf("%.0f ", faults);
    return time;
}

int main(int count, char **arguments) {
    static const char *const memories[] = {"malloc", "registered", "pinned", "managed", "advised"};
    static const Workload workloads[] = {{"first-touch", first_touch},
                                         {"streaming", streaming},
                                         {"random-updates", random_updates},
                                         {"to-gpu", to_gpu},
                                         {"to-cpu", to_cpu},
                                         {"resident-launch", resident_launch},
                                         {"reuse", reuse},
                                         {"can-discard", can_discard},
                                         {"new-block", new_block},
                                         {"copies", copies},
                                         {"copies-with-faults", copies_with_faults}};
    CHECK(count > 3);
    while (memory < MEMORIES && strcmp(memories[memory], arguments[1]) != 0)
        memory++;
    CHECK(memory < MEMORIES);
    bytes = strtoul(arguments[3], NULL, 10) * MIB;
    gpu_start(0);
    stream = gpu_stream();
    discard = gpu_unhooked("cuMemDiscardBatchAsync");
    if (memory >= MANAGED)
        OK(api.cuCtxCreate(&owner, 0, 0));
    allocate();
    return bench_main(arguments + 1, workloads, COUNT_OF(workloads));
}
