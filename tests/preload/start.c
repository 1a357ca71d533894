/* Which kind is chosen, where the shim's context goes, and memory from before CUDA started. */
#include "tests/harness/cases.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void check_new_block_is(int kind) {
    void *block = malloc(MIB);
    CHECK_KIND(block, kind);
    if (kind > UMSHIM_KIND_UNREGISTERED) {
        gpu_start(0);
        check_kernel_reaches(block, MIB);
    }
    free(block);
}

CASE(kernels_use_malloc_memory, "entries UMSHIM_REACH=off") {
    unsigned *before_init = counting(MIB, 0);
    gpu_start(0);
    unsigned *whole_block = counting(40 * MIB, 0);
    check_kernel_reaches(before_init, MIB);
    check_kernel_reaches(whole_block, 40 * MIB);
    free(before_init);
    free(whole_block);
}

CASE(kernels_follow_pointers_between_blocks, "") {
    gpu_start(0);
    Node *first = NULL;
    for (uint64_t i = 1; i <= 100; i++) {
        Node *node = (Node *)counting(64 * KIB, 0);
        *node = (Node){first, (uint64_t *)counting(64 * KIB, 0)};
        *node->value = i;
        first = node;
    }
    uint64_t *sum = first->value + 1;
    OK(gpu_launch(gpu_kernel("chase"), 1, NULL, (void *[]){&first, &sum}));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(*sum, 5050);
}

CASE(the_shims_context_is_never_left_current, "") {
    CUcontext current = NULL;
    gpu_load();
    free(counting(MIB, 0));
    OK(api.cuCtxGetCurrent(&current));
    CHECK(!current);
    gpu_start(0);
    free(counting(40 * MIB, 0));
    OK(api.cuCtxGetCurrent(&current));
    CHECK(current == gpu_context);
}

CASE(earlier_blocks_are_registered_in_place, "entries UMSHIM_START=lazy") {
    void *early[] = {malloc(MIB), malloc(40 * MIB)};
    gpu_load(); /* Looking functions up does not start CUDA. */
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
    gpu_start(0);
    for (size_t i = 0; i < COUNT_OF(early); i++) {
        check_kernel_reaches(early[i], MIB);
        CHECK_KIND(early[i], UMSHIM_KIND_REGISTERED);
        free(early[i]);
    }
    check_new_block_is(expected_kind());
}

static void *allocate_first(void *index) {
    (void)index;
    free(counting(MIB, 0));
    return NULL;
}

CASE(threads_that_race_to_start_all_get_gpu_memory, "sanitized") {
    run_in_threads(8, allocate_first);
}

CASE(auto_prefers_managed, "standin managed UMSHIM_MEMORY=auto") {
    check_new_block_is(UMSHIM_KIND_MANAGED);
}

CASE(auto_needs_concurrent_access_on_every_gpu,
     "standin once UMSHIM_MEMORY=auto STANDIN_DEVICES=2 STANDIN_NO_CONCURRENT=2 "
     "STANDIN_NO_HOST_HANDLES=1") {
    check_new_block_is(UMSHIM_KIND_REGISTERED);
}

CASE(auto_pins_without_same_pointer_access,
     "standin once UMSHIM_MEMORY=auto STANDIN_NO_MANAGED=1 STANDIN_NO_SAME_POINTER=1 "
     "STANDIN_NO_HOST_HANDLES=1") {
    check_new_block_is(UMSHIM_KIND_PINNED);
}

CASE(the_oldest_driver_works, "standin driver=11020") {
    check_new_block_is(expected_kind());
}

CASE(off_passes_everything_through, "once UMSHIM_MEMORY=off") {
    check_new_block_is(UMSHIM_KIND_NONE);
    CHECK(!umshim_active());
}

CASE_SAYING(named_managed_memory_must_be_possible, "standin managed STANDIN_NO_CONCURRENT=1",
            "UMSHIM_MEMORY is managed: a GPU lacks concurrent managed access") {
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
}

CASE_SAYING(named_registered_memory_must_be_possible,
            "standin once UMSHIM_MEMORY=registered STANDIN_NO_SAME_POINTER=1",
            "UMSHIM_MEMORY is registered: a GPU cannot") {
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
}

CASE_SAYING(without_a_gpu_the_program_runs_on, "standin once STANDIN_INIT_ERROR=100",
            "CUDA_ERROR_NO_DEVICE") {
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
    gpu_load();
    CHECK_EQUAL(api.cuInit(0), CUDA_ERROR_NO_DEVICE);
}

CASE_SAYING(the_link_stub_is_named, "standin once STANDIN_INIT_ERROR=34",
            "CUDA_ERROR_STUB_LIBRARY") {
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
}

CASE_SAYING(a_device_that_is_not_there_is_named, "once UMSHIM_DEVICE=99",
            "UMSHIM_DEVICE is 99: the visible GPUs are 0 to") {
    check_new_block_is(UMSHIM_KIND_UNREGISTERED);
}

static void check_context_is_on(CUdevice expected, int programs_own) {
    unsigned *words = counting(MIB, 0);
    for (CUdevice device = 0; device < 4; device++)
        CHECK_EQUAL(STANDIN(contexts)(device), device == expected ? 1 + programs_own : 0);
    for (CUdevice device = 0; device < 4; device++) {
        gpu_start(device);
        check_kernel_reaches(words, MIB);
    }
    free(words);
}

CASE(the_context_follows_the_local_rank, "standin STANDIN_DEVICES=4 OMPI_COMM_WORLD_LOCAL_RANK=6") {
    check_context_is_on(2, 0);
}

CASE(the_context_follows_the_programs, "standin STANDIN_DEVICES=4 SLURM_LOCALID=1") {
    gpu_start(3);
    check_context_is_on(3, 1);
}

CASE(the_context_follows_the_setting, "standin STANDIN_DEVICES=4 SLURM_LOCALID=1 UMSHIM_DEVICE=2") {
    check_context_is_on(2, 0);
}

static bool is_steered(pid_t thread) {
    cpu_set_t cpus;
    CHECK(!sched_getaffinity(thread, sizeof cpus, &cpus));
    bool moved = CPU_COUNT(&cpus) == 1 && CPU_ISSET(1, &cpus);
    CHECK_EQUAL(getpriority(PRIO_PROCESS, (id_t)thread) == 19, moved);
    return moved;
}

static void *check_not_steered(void *index) {
    CHECK(!is_steered(gettid()));
    return index;
}

CASE(only_the_drivers_threads_are_steered,
     "once native UMSHIM_DRIVER_CPUS=1 UMSHIM_DRIVER_PRIORITY=nice:19") {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) || !CPU_ISSET(0, &cpus) || !CPU_ISSET(1, &cpus))
        skip("needs CPUs 0 and 1");
    check_new_block_is(expected_kind());
    usleep(200000); /* Each thread applies the settings as it starts. */
    size_t drivers = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task = NULL; (task = readdir(tasks));) {
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        if (thread) {
            CHECK_EQUAL(is_steered(thread), thread != getpid());
            drivers += thread != getpid();
        }
    }
    closedir(tasks);
    CHECK(drivers > 0);
    run_in_threads(1, check_not_steered);
}
