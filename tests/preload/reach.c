/* Kernels on small, static and stack data. */
#include "tests/harness/cases.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* The kernel is given only a large allocation, and finds `value` through it. */
static void check_stored(const uint64_t *value) {
    Node *node = (Node *)counting(MIB, 0);
    uint64_t *sum = (uint64_t *)(node + 1);
    *node = (Node){NULL, (uint64_t *)(uintptr_t)value};
    CUstream stream = gpu_stream();
    OK(gpu_launch(gpu_kernel("chase"), 1, stream, (void *[]){&node, &sum}));
    OK(api.cuStreamSynchronize(stream));
    CHECK_EQUAL(*sum, *value);
    free(node);
}

static uint64_t *small_value(size_t bytes) {
    uint64_t *words = malloc(bytes);
    CHECK_NORMAL(words);
    words[bytes / sizeof *words - 1] = bytes;
    return words + bytes / sizeof *words - 1;
}

CASE(a_small_block, "entries") {
    start();
    check_small_block(5000);
    int64_t reaches = umshim_counter("reaches");
    CHECK(reaches > 0);
    for (int i = 0; i < 20; i++)
        check_small_block(64 * KIB - 4);
    CHECK(umshim_counter("reaches") - reaches < 4); /* The heaps may have grown. */
}

CASE(one_below_a_high_threshold, "UMSHIM_THRESHOLD=1M") {
    start();
    check_small_block(900 * KIB);
}

CASE(static_data_is_registered_once, "") {
    start();
    check_kernel_reaches(zeroed, sizeof zeroed);
    size_t reached = (size_t)umshim_counter("reached_bytes");
    check_kernel_reaches(initialized, sizeof initialized);
    check_kernel_reaches(zeroed, sizeof zeroed);
    CHECK((size_t)umshim_counter("reached_bytes") - reached < sizeof zeroed);
}

CASE(stored_pointers_to_each_kind_of_data, "") {
    static uint64_t in_static_data = 77;
    uint64_t on_stack = 88;
    start();
    check_stored(small_value(40));
    check_stored(&in_static_data);
    check_stored(&constant);
    check_stored(&on_stack);
    check_stored((const uint64_t *)(void *)strdup("a block of glibc's own"));
}

static void check_stack(size_t depth) {
    unsigned words[40000];
    check_kernel_reaches(words, sizeof words);
    if (depth)
        check_stack(depth - 1);
    check_kernel_reaches(words, sizeof words);
}

CASE(the_stack_as_it_grows, "") {
    start();
    check_stack(3);
}

CASE(and_past_the_limit_that_it_started_with, "native") {
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_STACK, &limit));
    limit.rlim_cur = size_min(limit.rlim_max, 64 * MIB);
    CHECK(!setrlimit(RLIMIT_STACK, &limit));
    start();
    check_stack(size_min(limit.rlim_cur / 200000, 70));
}

/* More than one of glibc's thread heaps, in few steps. */
static void *allocate_more_and_more(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    for (int round = 0; round < 10; round++) {
        const uint64_t *last = NULL;
        for (int i = 0; i < 130; i++)
            last = small_value(60000);
        check_stored(last);
    }
    return index;
}

CASE(blocks_allocated_later_in_any_thread, "native") {
    start();
    allocate_more_and_more(NULL);
    run_in_threads(2, allocate_more_and_more);
    CHECK(umshim_counter("reaches") < 100);
}

static const uint64_t *handed_over[3];

static void *allocate_one(void *index) {
    handed_over[(size_t)index] = small_value(100);
    return NULL;
}

static void *use_what_is_handed_over(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    check_stored(handed_over[(size_t)index]);
    return NULL;
}

CASE(what_other_threads_made_earlier_and_the_main_stack, "native") {
    uint64_t on_stack = 5;
    start();
    run_in_threads(2, allocate_one);
    handed_over[2] = &on_stack;
    run_in_threads(3, use_what_is_handed_over);
}

CASE(the_main_thread_launches_before_and_after_another, "") {
    uint64_t on_stack = 5;
    start();
    check_stored(handed_over[0] = &on_stack);
    check_stored(&on_stack);
    run_in_threads(1, use_what_is_handed_over);
    check_stored(&on_stack);
}

static void *use_own_memory(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    check_stack(1);
    for (size_t bytes = 100; bytes < 60000; bytes *= 5)
        check_small_block(bytes);
    return index;
}

/* glibc drops a finished thread's stack pages, and gives the addresses to the next one. */
CASE(threads_come_and_go, "") {
    start();
    for (int round = 0; round < 3; round++)
        run_in_threads(6, use_own_memory);
}

CASE(a_struct_member, "") {
    start();
    Bundle bundle = {0, malloc(400), 100};
    fill(bundle.words, 400, 1);
    OK(gpu_launch(gpu_kernel("add_one_in"), 100, NULL, (void *[]){&bundle}));
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(bundle.words, 400, 2));
    CHECK_KIND(bundle.words, UMSHIM_KIND_NONE);
    free(bundle.words);
}

CASE(a_graph, "") {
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

static CUresult chase_from_device_memory(void) {
    Node *node = gpu_allocate(2 * sizeof *node);
    Node *sum = node + 1;
    OK(api.cuMemcpyHtoD(node, &(Node){NULL, small_value(8)}, sizeof *node));
    OK(gpu_launch(gpu_kernel("chase"), 1, NULL, (void *[]){&node, &sum}));
    return api.cuStreamSynchronize(NULL);
}

CASE(a_pointer_that_only_the_device_holds, "UMSHIM_REACH=all") {
    start();
    OK(chase_from_device_memory());
}

CASE_SAYING(a_fault_names_the_kernel_and_a_setting, "entries",
            "illegal address (the last one launched was chase).*UMSHIM_REACH=all") {
    start();
    CHECK_EQUAL(chase_from_device_memory(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void *grow_and_shrink(void *index) {
    static unsigned *blocks[1500];
    OK(api.cuCtxSetCurrent(gpu_context));
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = malloc(60000);
        for (size_t i = 0; i < COUNT_OF(blocks); i += 107)
            check_kernel_reaches(blocks[i], 60000);
        for (size_t i = COUNT_OF(blocks); i-- > 0;)
            free(blocks[i]);
        mallopt(M_TRIM_THRESHOLD, 0);
        mallopt(M_TOP_PAD, 0);
        malloc_trim(0);
        ((__typeof__(malloc_trim) *)dlsym(dlopen("libc.so.6", RTLD_LAZY), "malloc_trim"))(0);
        unsigned char resident = 0;
        CHECK(!mincore((void *)align_up((uintptr_t)blocks[1391], (size_t)getpagesize()), 1,
                       &resident) &&
              resident & 1);
    }
    return index;
}

CASE(the_heaps_may_shrink_and_grow_again, "once native") {
    start();
    grow_and_shrink(NULL);
    run_in_threads(1, grow_and_shrink);
}

CASE(static_pages_may_be_dropped_replaced_and_protected, "") {
    char *pages = (char *)align_up((uintptr_t)zeroed + MIB, 64 * KIB);
    start();
    check_kernel_reaches(zeroed, sizeof zeroed);
    CHECK(!madvise(pages, MIB, MADV_DONTNEED) && !pages[4]);
    check_kernel_reaches(zeroed, sizeof zeroed);
    CHECK(mmap(pages, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages);
    check_kernel_reaches(zeroed, MIB);
    CHECK(!mprotect(pages, MIB, PROT_READ | PROT_WRITE));
    check_kernel_reaches(zeroed, sizeof zeroed);
}

CASE(the_programs_registrations_leave_no_hole, "") {
    uint64_t *before = small_value(4000);
    uint64_t *after = small_value(4000);
    start();
    OK(api.cuMemHostRegister(before, sizeof *before, CU_MEMHOST_DEVICEMAP));
    check_stored(before);
    OK(api.cuMemHostRegister(after, sizeof *after, CU_MEMHOST_DEVICEMAP));
    OK(api.cuMemHostUnregister(before));
    OK(api.cuMemHostUnregister(after));
    check_stored(before);
    check_stored(after);
}

static atomic_bool all_replaced;

static void replace_far_pages(void) {
    char *far = (char *)align_up((uintptr_t)zeroed + MIB, 64 * KIB);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    for (int round = 0; round < 500; round++) {
        CHECK(mmap(far, 64 * KIB, PROT_READ | PROT_WRITE, flags, -1, 0) == far);
        check_kernel_reaches(far, KIB);
    }
    all_replaced = true;
}

/* The pauses let a call begin while the other thread is between dropping and making the range. */
static void *replace_or_use(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    if (index)
        replace_far_pages();
    for (unsigned value = 1; !all_replaced; value++) {
        int type = 0;
        usleep(100);
        OK(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, zeroed));
        usleep(100);
        OK(api.cuMemsetD2D32Async(zeroed, 64, value, 1, 1, NULL));
        OK(api.cuCtxSynchronize());
        CHECK_EQUAL(zeroed[0], value);
    }
    return NULL;
}

CASE(a_registration_holds_while_its_range_is_made_again, "standin") {
    start();
    check_kernel_reaches(zeroed, sizeof zeroed);
    OK(api.cuMemHostRegister(zeroed, KIB, CU_MEMHOST_DEVICEMAP));
    run_in_threads(2, replace_or_use);
}

CASE(an_upload_follows_the_kernel_that_writes_its_source, "") {
    unsigned words[100];
    start();
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(sizeof words);
    fill(words, sizeof words, 1);
    gpu_add_one(words, COUNT_OF(words), stream);
    OK(api.cuMemcpyHtoDAsync(device, words, sizeof words, stream));
    memset(words, 0, sizeof words);
    OK(api.cuMemcpyDtoHAsync(words, device, sizeof words, stream));
    CHECK(counts_from(words, sizeof words, 2));
}

CASE(a_child_has_its_own_and_the_parent_keeps_its_pages, "") {
    start();
    uint64_t *value = small_value(64);
    check_stored(value);
    int status = -1;
    pid_t child = fork();
    if (!child)
        _exit((*value)++ != 64 || munmap((void *)align_up((uintptr_t)zeroed, 64 * KIB), MIB));
    *value = 9;
    CHECK(waitpid(child, &status, 0) == child && !status);
    check_stored(value);
}

CASE_SAYING(it_stays_within_the_limit, "host UMSHIM_PIN_LIMIT=76M", "UMSHIM_PIN_LIMIT") {
    start();
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL,
                  (void *[]){&(void *){zeroed}, &(size_t){0}, &(size_t){0}}));
    unsigned char resident = 0;
    CHECK(!mincore((void *)align_up((uintptr_t)zeroed + 6 * MIB, 64 * KIB), 1, &resident) &&
          !resident);
    CHECK((size_t)umshim_counter("reached_bytes") < sizeof zeroed);
}

static size_t calls_in_a_second_launch(void *words) {
    gpu_add_one(words, 1, NULL);
    size_t calls = STANDIN(count)("all");
    gpu_add_one(words, 1, NULL);
    return STANDIN(count)("all") - calls;
}

CASE(a_launch_asks_the_driver_no_more_than_one_on_device_memory, "standin host") {
    start();
    size_t usual = calls_in_a_second_launch(gpu_allocate(MIB));
    CHECK_EQUAL(umshim_counter("reaches"), 0);
    CHECK_EQUAL(calls_in_a_second_launch(initialized), usual);
    CHECK_EQUAL(calls_in_a_second_launch(small_value(8)), usual);
}

CASE(with_pageable_access_nothing_is_registered, "standin STANDIN_PAGEABLE=1") {
    gpu_start(0);
    free(counting(MIB, 0));
    check_small_block(100);
    CHECK_EQUAL(umshim_counter("reaches"), 0);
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
CASE(a_thread_may_end_during_a_capture, "") {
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
