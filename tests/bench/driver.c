/* Workloads on the driver's interface. It imports fork, so CUDA starts with its own cuInit. */
#include "shim/api/umshim.h"
#include "tests/bench/bench.h"

#include <semaphore.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME_BYTES 18000000
#define FRAMES_IN_FLIGHT 4

/* What a program does by hand: a driver allocation for each block, of the kind being measured. */
static void *driver_allocate(size_t bytes) {
    void *block = NULL;
    OK(api.cuCtxSetCurrent(gpu_context));
#if UMSHIM_MANAGED
    const char *kind = getenv("UMSHIM_MEMORY");
    if (kind && !strcmp(kind, "managed")) {
        OK(((CUresult(*)(void *, size_t, unsigned))gpu_unhooked("cuMemAllocManaged"))(
            &block, bytes, CU_MEM_ATTACH_GLOBAL));
        return block;
    }
#endif
    OK(api.cuMemHostAlloc(&block, bytes, CU_MEMHOST_DEVICEMAP));
    return block;
}

static void driver_release(void *block) {
    int managed = 0;
    if (!block)
        return;
    OK(api.cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, block));
    OK((managed ? api.cuMemFree : api.cuMemFreeHost)(block));
}

static void *(*allocate)(size_t bytes) = malloc;
static void (*release)(void *block) = free;

static double mixed(void) {
    return bench_mixed_pairs(allocate, release);
}

/* Arguments: live blocks; and 0 for three device pointers, 1 for a 512-byte struct, or 2 for three
 * pointers from malloc. Prints the nanoseconds of a launch that goes past the hook, and returns
 * those of one that goes through it.
 */
static double launch(void) {
    static void *blocks[100000];
    for (size_t i = 0; i < bench_argument(0); i++)
        blocks[i] = malloc(64 * KIB);
    bench_check_owned(blocks[bench_argument(0) - 1]);
    void *pointers[WIDE_ARGUMENT_BYTES / sizeof(void *)] = {
        gpu_allocate(MIB), gpu_allocate(40 * MIB), gpu_allocate(100)};
    for (size_t i = 0; bench_argument(1) == 2 && i < 3; i++)
        bench_check_owned(pointers[i] = malloc(MIB << 3 * i));
    if (bench_argument(1) == 3)
        memcpy(pointers, (void *[]){malloc(100), blocks, pointers}, 3 * sizeof *pointers);
    void *arguments[] = {&pointers[0], &pointers[1], &pointers[2]};
    CUfunction kernel = gpu_kernel(bench_argument(1) == 1 ? "ignore_wide" : "ignore");
    CUstream stream = gpu_stream();
    __typeof__(api.cuLaunchKernel) forms[] = {gpu_unhooked("cuLaunchKernel"), api.cuLaunchKernel};

    /* The two forms alternate, since the cost of a launch drifts by more than their difference. */
    static double ratios[301];
    static double plain[COUNT_OF(ratios)];
    for (size_t round = 0; round < COUNT_OF(ratios); round++) {
        double seconds[2];
        for (size_t turn = round; turn < round + 2; turn++) {
            uint64_t began = clock_now();
            for (int i = 0; i < 200; i++)
                OK(forms[turn % 2](kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
            seconds[turn % 2] = seconds_since(began);
            OK(api.cuStreamSynchronize(stream));
        }
        ratios[round] = seconds[1] / seconds[0];
        plain[round] = seconds[0] * 1e9 / 200;
    }
    double baseline = bench_quantile(plain, COUNT_OF(plain), 0.5);
    printf("%.6g ", baseline);
    return baseline * bench_quantile(ratios, COUNT_OF(ratios), 0.5);
}

static struct {
    unsigned *frames[FRAMES_IN_FLIGHT];
    sem_t made, used;
    double allocations[36000], frees[36000];
} video;

static void make_or_use_frames(size_t using) {
    OK(api.cuCtxSetCurrent(gpu_context));
    uint64_t due = clock_now();
    for (size_t i = 0; i < bench_argument(0); i++) {
        unsigned **frame = &video.frames[i % FRAMES_IN_FLIGHT];
        sem_wait(using ? &video.made : &video.used);
        if (using) {
            gpu_add_one(*frame, FRAME_BYTES / sizeof **frame, NULL);
            OK(api.cuStreamSynchronize(NULL));
            uint64_t began = clock_now();
            release(*frame);
            video.frees[i] = seconds_since(began) * 1e6;
        } else {
            due += SECOND / 60;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){(time_t)(due / SECOND), (long)(due % SECOND)}, NULL);
            uint64_t began = clock_now();
            *frame = allocate(FRAME_BYTES);
            video.allocations[i] = seconds_since(began) * 1e6;
            bench_touch((char *)*frame, FRAME_BYTES);
        }
        sem_post(using ? &video.used : &video.made);
    }
}

/* Argument: frames. Prints the median, 99.9th percentile and worst microseconds of the allocations
 * and then of the frees, and returns the driver calls that the shim made meanwhile. */
static double frames(void) {
    size_t count = bench_argument(0);
    CHECK(count <= COUNT_OF(video.frees));
    void *first = allocate(FRAME_BYTES);
    bench_check_owned(first);
    release(first);
    int64_t calls = umshim_counter("driver_calls");
    sem_init(&video.made, 0, 0);
    sem_init(&video.used, 0, FRAMES_IN_FLIGHT);
    bench_in_threads(2, make_or_use_frames);
    for (int i = 0; i < 2; i++) {
        double *times = i ? video.frees : video.allocations;
        printf("%.4g %.4g %.4g ", bench_quantile(times, count, 0.5),
               bench_quantile(times, count, 0.999), bench_quantile(times, count, 1));
    }
    return (double)(umshim_counter("driver_calls") - calls);
}

/* Argument: 0 for a memcpy of 1 GiB between touched buffers, 1 for a fork with 1 GiB live.
 * Milliseconds. */
static double fork_or_copy(void) {
    char *live = memset(malloc(GIB), 1, GIB);
    char *copy = bench_argument(0) ? NULL : memset(malloc(GIB), 2, GIB);
    double times[5];
    bench_check_owned(live);
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        uint64_t began = clock_now();
        pid_t child = copy ? -1 : fork();
        if (copy)
            memcpy(copy, live, GIB);
        if (!child)
            _exit(live[GIB - 1] != 1);
        times[round] = seconds_since(began) * 1e3;
        int status = 0;
        CHECK(copy || (waitpid(child, &status, 0) == child && !status));
    }
    free(live);
    free(copy);
    return bench_quantile(times, COUNT_OF(times), 0.5);
}

/* Arguments: MiB, and 1 to prefetch by hand. Milliseconds of the first kernel on a new array that
 * the host has written. */
static double first_kernel(void) {
    size_t bytes = bench_argument(0) * MIB;
    double times[7];
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        void *array = memset(allocate(bytes), 1, bytes);
        bench_check_owned(array);
        uint64_t began = clock_now();
        if (bench_argument(1))
            OK(api.cuMemPrefetchAsync(array, bytes, 0, NULL));
        gpu_add_one(array, bytes / sizeof(unsigned), NULL);
        OK(api.cuCtxSynchronize());
        times[round] = seconds_since(began) * 1e3;
        release(array);
    }
    return bench_quantile(times, COUNT_OF(times), 0.5);
}

/* Microseconds of a launch and a wait, on a small heap block. */
static double small_block(void) {
    static double times[1001];
    unsigned *words = allocate(4 * KIB);
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        uint64_t began = clock_now();
        gpu_add_one(words, KIB, NULL);
        OK(api.cuCtxSynchronize());
        times[round] = seconds_since(began) * 1e6;
    }
    release(words);
    return bench_quantile(times, COUNT_OF(times), 0.5);
}

/* Argument: whether a kernel is first handed host memory. Nanoseconds of a small free and malloc.
 */
static double small_pairs(void) {
    static void *blocks[64];
    size_t pairs = 20000000;
    if (bench_argument(0))
        gpu_add_one(calloc(1, 4), 1, NULL);
    uint64_t began = clock_now();
    for (size_t step = 0; step < pairs; step++) {
        free(blocks[step % COUNT_OF(blocks)]);
        blocks[step % COUNT_OF(blocks)] = malloc(16 + hash_word(step, 9));
    }
    return seconds_since(began) * 1e9 / (double)pairs;
}

int main(int count, char **arguments) {
    static const Workload workloads[] = {{"mixed", mixed},
                                         {"launch", launch},
                                         {"frames", frames},
                                         {"fork", fork_or_copy},
                                         {"first-kernel", first_kernel},
                                         {"small-block", small_block},
                                         {"small-pairs", small_pairs}};
    if (count > 1 && !strcmp(arguments[1], "by-hand")) {
        allocate = driver_allocate;
        release = driver_release;
        arguments++;
    }
    gpu_start(0);
    return bench_main(arguments, workloads, COUNT_OF(workloads));
}
