/* malloc and free while the GPU is at work, in host callbacks, and during captures. */
#include "tests/harness/cases.h"

#include <unistd.h>

CASE(a_block_stays_while_queued_work_may_use_it, "entries UMSHIM_RETAIN=0") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    unsigned *words = counting(40 * MIB, 0);
    Gate gate = gate_close(stream);
    gpu_add_one(words, 10 * MIB, stream);
    free(words);
    CHECK(umshim_counter("idle_bytes") >= (int64_t)(40 * MIB));
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    usleep(5000);
    free(counting(MIB, 0));
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(an_older_driver_waits_before_it_gives_a_block_back, "standin driver=12040 UMSHIM_RETAIN=0") {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    gpu_add_one(words, 10 * MIB, gpu_stream());
    free(words);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(work_in_every_context_counts, "standin STANDIN_DEVICES=2 UMSHIM_RETAIN=0") {
    unsigned *words = counting(40 * MIB, 0);
    gpu_start(1);
    gpu_add_one(words, 10 * MIB, gpu_stream());
    gpu_start(0);
    free(words);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

static void allocate_in_callback(void *block) {
    free(block);
    for (size_t size = MIB; size <= 128 * MIB; size *= 128) {
        void *fresh = memset(malloc(size), 1, size);
        CHECK_NORMAL(fresh);
        free(fresh);
    }
}

CASE(host_callbacks_may_allocate_and_free, "entries UMSHIM_RETAIN=0") {
    gpu_start(0);
    OK(api.cuLaunchHostFunc(NULL, allocate_in_callback, counting(40 * MIB, 0)));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(umshim_counter("live_bytes"), 0);
    usleep(5000);
    free(counting(MIB, 0));
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

static void *allocate_and_free(void *index) {
    free(counting(MIB, 0));
    free(counting(40 * MIB << (size_t)index, 0));
    return NULL;
}

static void check_capture_survives(int mode) {
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    OK(api.cuStreamBeginCapture(stream, mode));
    unsigned *words = counting(30 * MIB, 1); /* The first time, this makes the shim's context. */
    gpu_add_one(words, 30 * MIB / sizeof *words, stream);
    allocate_and_free(NULL);
    run_in_threads(2, allocate_and_free);
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, 30 * MIB, 2));
    free(words);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(any_thread_may_allocate_during_a_capture, "entries UMSHIM_RETAIN=0") {
    gpu_start(0);
    check_capture_survives(CU_STREAM_CAPTURE_MODE_GLOBAL);
    check_capture_survives(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

CASE(a_ruined_capture_still_ends, "UMSHIM_RETAIN=0") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    unsigned *words = counting(MIB, 0);
    check_kernel_reaches(words, MIB);
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(api.cuStreamSynchronize(stream));
    CHECK(api.cuStreamEndCapture(stream, &graph));
    free(words);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

static void leave_a_capture_open(void) {
    OK(api.cuStreamBeginCapture(gpu_stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
}

static void check_blocks_go_back(void) {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    check_kernel_reaches(words, MIB);
    free(words);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(a_capture_ends_with_its_context_or_stream, "entries UMSHIM_RETAIN=0") {
    CUcontext context = NULL;
    check_blocks_go_back();
    OK(api.cuCtxCreate(&context, 0, 0));
    leave_a_capture_open();
    OK(api.cuCtxDestroy(context));
    check_blocks_go_back();

    leave_a_capture_open();
    OK(api.cuDevicePrimaryCtxReset(0));
    check_blocks_go_back();

    CUstream stream = gpu_stream();
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(api.cuStreamDestroy(stream));
    check_blocks_go_back();
}

static Gate busy;

static void *trim_or_carry_on(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    if (!index) {
        CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
        return NULL;
    }
    CUcontext context = NULL;
    CUgraph graph = NULL;
    CUstream stream = gpu_stream();
    usleep(200000);
    OK(api.cuDevicePrimaryCtxRetain(&context, 0));
    OK(api.cuDevicePrimaryCtxRelease(0));
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(api.cuStreamEndCapture(stream, &graph));
    gate_open(busy);
    return NULL;
}

static void check_a_wait_holds_up_nobody(void) {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    busy = gate_close(gpu_stream());
    free(words);
    run_in_threads(2, trim_or_carry_on);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(a_wait_for_the_gpu_holds_up_no_other_thread, "") {
    check_a_wait_holds_up_nobody();
}

CASE(nor_does_it_on_an_older_driver, "standin once driver=12040") {
    check_a_wait_holds_up_nobody();
}
