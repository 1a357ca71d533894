/* Kernels on small, static and stack data. */
#include "tests/harness/cases.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define QUIET "UMSHIM_LOG=error "

static unsigned zeroed[3 * MIB];
static unsigned initialized[5000] = {1};
static const uint64_t constant = 1234;

/* These tests would prove nothing where kernels reach all memory anyway. */
static void start(void) {
    int pageable = 0;
    gpu_start(0);
    OK(api.cuDeviceGetAttribute(&pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0));
    if (pageable)
        skip("this GPU has pageable memory access");
    free(counting(MIB, 0));
}

static void check_small_block(size_t bytes) {
    unsigned *words = malloc(bytes);
    CHECK_NORMAL(words);
    check_kernel_reaches(words, bytes);
    free(words);
}

/* An emulator lacks the system call that reads the block's size. */
CASE_SAYING(the_advice_fits_the_block, "native", "UMSHIM_THRESHOLD=4K") {
    start();
    check_small_block(5000);
}

CASE_SAYING(a_small_block, "entries",
            "kernel add_one names a small heap block.*UMSHIM_THRESHOLD=") {
    start();
    check_small_block(5000);
    int64_t reaches = umshim_counter("reaches");
    check_small_block(5000);
    CHECK_EQUAL(umshim_counter("reaches"), reaches);
    check_small_block(64 * KIB - 4);
}

CASE_SAYING(static_data_is_registered_once, "", "kernel add_one names static data") {
    start();
    for (int i = 0; i < 3; i++) {
        check_kernel_reaches(zeroed, sizeof zeroed);
        check_kernel_reaches(initialized, sizeof initialized);
    }
    CHECK_EQUAL(umshim_counter("reaches"), 1);
}

CASE(constants, QUIET) {
    start();
    uint64_t sum = 0;
    Node node = {NULL, (uint64_t *)(uintptr_t)&constant};
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL,
                  (void *[]){&node.value, &node.value, &node.value}));
    OK(gpu_launch(gpu_kernel("chase"), 1, NULL, (void *[]){&(Node *){&node}, &(uint64_t *){&sum}}));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(sum, 1234);
}

static void check_stack(size_t depth) {
    unsigned words[40000];
    check_kernel_reaches(words, sizeof words);
    if (depth)
        check_stack(depth - 1);
    check_kernel_reaches(words, sizeof words);
}

CASE_SAYING(the_stack_as_it_grows, "", "kernel add_one names the stack") {
    start();
    check_stack(3);
}

static void *use_own_memory(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    check_stack(1);
    for (size_t bytes = 100; bytes < 60000; bytes *= 5)
        check_small_block(bytes);
    return index;
}

/* glibc drops a finished thread's stack pages, and gives the addresses to the next one. */
CASE(threads_come_and_go, QUIET) {
    start();
    for (int round = 0; round < 3; round++)
        run_in_threads(6, use_own_memory);
}

CASE(a_struct_member, QUIET) {
    start();
    Bundle bundle = {0, malloc(400), 100};
    fill(bundle.words, 400, 1);
    OK(gpu_launch(gpu_kernel("add_one_in"), 100, NULL, (void *[]){&bundle}));
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(bundle.words, 400, 2));
    CHECK_KIND(bundle.words, UMSHIM_KIND_NONE);
    CHECK(umshim_counter("reaches") > 0);
    free(bundle.words);
}

CASE(a_graph, QUIET) {
    start();
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    fill(initialized, sizeof initialized, 1);
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu_add_one(initialized, COUNT_OF(initialized), stream);
    OK(api.cuStreamEndCapture(stream, &graph));
    CHECK_EQUAL(umshim_counter("reaches"), 0);
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(initialized, sizeof initialized, 2));
}

CASE(the_heap_may_shrink_and_grow_again, QUIET) {
    start();
    static unsigned *blocks[400];
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = malloc(60000);
        for (size_t i = 0; i < COUNT_OF(blocks); i += 7)
            check_kernel_reaches(blocks[i], 60000);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
        mallopt(M_TRIM_THRESHOLD, 0);
        malloc_trim(0);
        unsigned char resident = 0;
        CHECK(!mincore((void *)align_up((uintptr_t)blocks[203], (size_t)getpagesize()), 1,
                       &resident) &&
              resident & 1);
    }
}

static void *map_at(void *address) {
    void *pages = mmap(address, MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

CASE(a_mapping_may_be_replaced, QUIET) {
    start();
    void *pages = NULL;
    for (int round = 0; round < 3; round++)
        check_kernel_reaches(pages = map_at(pages), MIB);
}

CASE(static_pages_may_be_dropped, QUIET) {
    start();
    for (int round = 0; round < 2; round++) {
        check_kernel_reaches(zeroed, sizeof zeroed);
        CHECK(!madvise((void *)align_up((uintptr_t)zeroed + MIB, 64 * KIB), MIB, MADV_DONTNEED));
    }
}

static void check_async_copies(unsigned *words, size_t bytes) {
    void *device = gpu_allocate(bytes);
    CUstream stream = gpu_stream();
    CUmemcpy2DSide host = {.type = CU_MEMORYTYPE_HOST, .host = words, .pitch = 1000};
    CUmemcpy2DSide gpu = {
        .type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device, .pitch = 1000};
    fill(words, bytes, 1);
    OK(api.cuMemcpyHtoDAsync(device, words, bytes, stream));
    memset(words, 0, bytes);
    OK(api.cuMemcpyDtoHAsync(words, device, bytes, stream));
    CHECK(counts_from(words, bytes, 1));
    memset(words, 0, bytes);
    OK(api.cuMemcpy2DAsync(&(CUDA_MEMCPY2D){gpu, host, 1000, bytes / 1000}, stream));
    CHECK(counts_from(words, bytes, 1));
    OK(api.cuMemFree(device));
}

CASE(copies_that_touch_those_pages_keep_working, QUIET "entries") {
    start();
    static unsigned *blocks[100];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = malloc(60000);
    check_kernel_reaches(blocks[20], 60000);
    check_kernel_reaches(blocks[40], 60000);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        check_async_copies(blocks[i], 60000);
}

CASE(the_program_can_still_register_those_pages, QUIET) {
    start();
    int type = 0;
    check_kernel_reaches(zeroed, sizeof zeroed);
    CHECK_EQUAL(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, zeroed),
                CUDA_ERROR_INVALID_VALUE);
    OK(api.cuMemHostRegister(zeroed + 1001, 4000, 0));
    check_kernel_reaches(zeroed + 1001, 4000);
    check_kernel_reaches(zeroed, sizeof zeroed);
    OK(api.cuMemHostUnregister(zeroed + 1001));
    check_kernel_reaches(zeroed, sizeof zeroed);
}

CASE(numbers_that_look_like_pointers_break_nothing, QUIET) {
    start();
    char *reserved = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *unmapped = map_at(NULL);
    munmap(unmapped, MIB);
    uintptr_t freed = (uintptr_t)counting(MIB, 0);
    free((void *)freed);
    uintptr_t wide[WIDE_ARGUMENT_BYTES / 8] = {0,
                                               1,
                                               UINTPTR_MAX,
                                               (uintptr_t)1 << 47,
                                               (uintptr_t)reserved,
                                               (uintptr_t)unmapped,
                                               freed,
                                               (uintptr_t)start,
                                               (uintptr_t) "text",
                                               (uintptr_t)wide,
                                               (uintptr_t)sbrk(0),
                                               (uintptr_t)gpu_allocate(100) + 100};
    CUstream stream = gpu_stream();
    CUfunction kernels[] = {gpu_kernel("ignore"), gpu_kernel("ignore_wide")};
    Gate gate = gate_close(stream); /* Nor may they make the launch wait. */
    for (size_t i = 0; i < 12; i++)
        OK(gpu_launch(kernels[0], 1, stream, (void *[]){&wide[i], &wide[i], &wide[i]}));
    OK(gpu_launch(kernels[1], 1, stream, (void *[]){wide}));
    gate_open(gate);
    OK(api.cuCtxSynchronize());
}

CASE(a_launch_on_device_memory_asks_the_driver_nothing_new, "standin") {
    start();
    void *device = gpu_allocate(MIB);
    gpu_add_one(device, 1, NULL);
    size_t calls = STANDIN(count)("all");
    gpu_add_one(device, 1, NULL);
    CHECK_EQUAL(STANDIN(count)("all") - calls, 2); /* The current context, and the launch. */
}

CASE(with_pageable_access_nothing_is_registered, "standin STANDIN_PAGEABLE=1") {
    gpu_start(0);
    free(counting(MIB, 0));
    check_small_block(100);
    CHECK_EQUAL(umshim_counter("reaches"), 0);
}

CASE_SAYING(a_fault_names_the_kernel_and_a_setting, "entries UMSHIM_REACH=off",
            "illegal address (the last one launched was chase).*below 64 KiB.*UMSHIM_THRESHOLD=0") {
    start();
    Node *node = (Node *)counting(MIB, 0);
    *node = (Node){NULL, malloc(8)};
    OK(gpu_launch(gpu_kernel("chase"), 1, NULL, (void *[]){&node, &node}));
    CHECK_EQUAL(api.cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void *use_stack(void *index) {
    unsigned words[1000];
    OK(api.cuCtxSetCurrent(gpu_context));
    CUstream stream = gpu_stream();
    fill(words, sizeof words, 1);
    gpu_add_one(words, COUNT_OF(words), stream);
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, sizeof words, 2));
    return index;
}

/* A stack this large is unmapped when its thread ends. */
CASE(a_thread_may_end_during_a_capture, QUIET) {
    start();
    CUstream captured = gpu_stream();
    CUgraph graph = NULL;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 * MIB);
    OK(api.cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, &attributes, use_stack, NULL) &&
              !pthread_join(thread, NULL));
    }
    OK(api.cuStreamEndCapture(captured, &graph));
}

static void drop_pages(void *pages) {
    CHECK(!madvise(pages, MIB, MADV_DONTNEED));
}

CASE(nothing_waits_for_a_kernel_that_waits_for_the_host, QUIET "native") {
    start();
    check_kernel_reaches(zeroed, sizeof zeroed);
    CUstream stream = gpu_stream();
    CUfunction ignore = gpu_kernel("ignore");
    void *pages = map_at(NULL);
    void *others = map_at(NULL);
    Gate gate = gate_close(stream);
    OK(api.cuMemHostRegister(zeroed + 1000, 4000, 0));
    for (int i = 0; i < 2; i++)
        OK(gpu_launch(ignore, 1, stream, (void *[]){&pages, &pages, &pages}));
    OK(api.cuLaunchHostFunc(stream, drop_pages, others));
    gate_open(gate);
    OK(api.cuMemHostUnregister(zeroed + 1000));
    check_kernel_reaches(map_at(pages), MIB);
}

static char *shared_mapping;
static atomic_bool rounds_done;
static atomic_uint launches;
static bool seems_replaced;

/* On hardware such a launch takes milliseconds, and each copy may wait for several. */
static bool has_raced_enough(unsigned round) {
    return round >= 20000 || (round >= 100 && launches >= 2000);
}

static void *launch_or_copy(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(4 * KIB);
    char *mine = shared_mapping + 8 * KIB;
    for (unsigned round = 0; index ? !rounds_done : !has_raced_enough(round); round++) {
        if (index) {
            gpu_add_one(shared_mapping, 1, stream);
            OK(api.cuStreamSynchronize(stream)); /* Or the stand-in runs it in the next window. */
            launches++;
            if (seems_replaced)
                madvise(shared_mapping, 4 * KIB, MADV_NORMAL);
            continue;
        }
        fill(mine, 4 * KIB, round);
        OK(api.cuMemcpyHtoDAsync(device, mine, 4 * KIB, stream));
        memset(mine, 0, 4 * KIB);
        OK(api.cuMemcpyDtoHAsync(mine, device, 4 * KIB, stream));
        CHECK(counts_from(mine, 4 * KIB, round));
    }
    rounds_done = true;
    OK(api.cuStreamSynchronize(stream));
    return NULL;
}

static void launch_beside_copies(void) {
    start();
    shared_mapping = map_at(NULL);
    run_in_threads(2, launch_or_copy);
    CHECK(umshim_counter("reaches") > 0);
}

CASE(pages_may_be_registered_under_another_threads_copy, QUIET "once") {
    launch_beside_copies();
}

static void *launch_or_query(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    CUstream stream = gpu_stream();
    for (unsigned round = 0; index ? !rounds_done : round < 200000; round++) {
        unsigned flags = 0;
        if (index) {
            gpu_add_one(shared_mapping, 1, stream);
            OK(api.cuStreamSynchronize(stream));
        } else {
            CHECK(api.cuMemHostGetFlags(&flags, shared_mapping) == CUDA_ERROR_INVALID_VALUE);
        }
    }
    rounds_done = true;
    return NULL;
}

CASE(another_threads_launch_does_not_show_in_queries, QUIET "once") {
    start();
    shared_mapping = map_at(NULL);
    run_in_threads(2, launch_or_query);
    CHECK(umshim_counter("reaches") > 0);
}

/* The advice wipes the mark by which the shim knows a mapping, so it registers the pages anew. */
CASE(pages_may_be_renewed_under_another_threads_copy, QUIET "once") {
    seems_replaced = true;
    launch_beside_copies();
}
