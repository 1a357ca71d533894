/* Programs that are right alone, and whose kernels are handed host addresses that they never use.
 * This file is built at a fixed, low address, as GCC's offload programs are. */
#include "tests/harness/cases.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES (64 * KIB)

static _Alignas(PAGES) const unsigned constants[PAGES] = {7};
static _Alignas(PAGES) unsigned initialized[PAGES] = {7};
static _Alignas(PAGES) unsigned common_block[16 * MIB];

static bool has_shim(void) {
    return expected_kind() != UMSHIM_KIND_NONE;
}

static void tag(const void *address, CUstream stream) {
    OK(gpu_launch(gpu_kernel("ignore"), 1, stream,
                  (void *[]){&address, &(size_t){0}, &(size_t){0}}));
}

/* The shim then registers all that it ever would. */
static void start(void) {
    unsigned on_stack = 0;
    gpu_start(0);
    free(counting(MIB, 0));
    tag(&on_stack, NULL);
    tag(constants, NULL);
    tag(common_block, NULL);
    OK(api.cuCtxSynchronize());
    CHECK(!has_shim() || (size_t)umshim_counter("reached_bytes") > sizeof common_block);
}

static unsigned through_the_gpu(const void *word) {
    unsigned copied = 0;
    void *device = gpu_allocate(sizeof copied);
    OK(api.cuMemcpyHtoD(device, word, sizeof copied));
    OK(api.cuMemcpyDtoH(&copied, device, sizeof copied));
    return copied;
}

static bool is_resident(void *page) {
    unsigned char resident = 0;
    CHECK(!mincore(page, 1, &resident));
    return resident & 1;
}

CASE(a_count_is_not_taken_for_a_pointer, "") {
    gpu_start(0);
    tag(common_block + MIB + 1, NULL);
    OK(api.cuCtxSynchronize());
    CHECK(!is_resident(common_block + 8 * MIB));
    check_kernel_reaches(common_block + 4 * MIB, 32 * MIB);
}

CASE(nor_an_untouched_array_for_a_count, "") {
    gpu_start(0);
    gpu_add_one(common_block, COUNT_OF(common_block), NULL);
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(common_block[COUNT_OF(common_block) - 1], 1);
}

CASE(a_program_that_shows_no_need_is_left_alone, "") {
    gpu_start(0);
    unsigned *small = calloc(1, 100);
    unsigned *large = counting(MIB, 0);
    OK(api.cuMemHostRegister(small, 100, CU_MEMHOST_DEVICEMAP));
    OK(api.cuMemHostRegister(large, MIB, CU_MEMHOST_DEVICEMAP));
    check_kernel_reaches(small, 100);
    check_kernel_reaches(large, MIB);
    gpu_add_one(gpu_allocate(100), 1, NULL);
    tag((char *)__builtin_frame_address(0) - 64 * KIB, NULL);
    tag(mmap(NULL, GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), NULL);
    CHECK_EQUAL(umshim_counter("reaches"), 0);
}

CASE(numbers_that_look_like_pointers_break_nothing, "bare") {
    gpu_start(0);
    char *reserved = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t freed = (uintptr_t)counting(MIB, 0);
    free((void *)freed);
    uintptr_t wide[WIDE_ARGUMENT_BYTES / 8] = {1,
                                               UINTPTR_MAX,
                                               (uintptr_t)1 << 47,
                                               (uintptr_t)reserved,
                                               freed,
                                               (uintptr_t)start,
                                               (uintptr_t) "text",
                                               (uintptr_t)wide,
                                               (uintptr_t)sbrk(0),
                                               (uintptr_t)gpu_allocate(100) + 100};
    CUstream stream = gpu_stream();
    CUfunction kernels[] = {gpu_kernel("ignore"), gpu_kernel("ignore_wide")};
    Gate gate = gate_close(stream); /* Nor may they make the launch wait. */
    OK(gpu_launch(kernels[1], 1, stream, (void *[]){wide}));
    CHECK(!is_resident(common_block + 8 * MIB));
    for (size_t i = 0; wide[i]; i++)
        OK(gpu_launch(kernels[0], 1, stream, (void *[]){&wide[i], &wide[i], &wide[i]}));
    gate_open(gate);
    OK(api.cuCtxSynchronize());
}

CASE(dropped_pages_of_a_file_come_back_from_it, "bare native") {
    start();
    *initialized = *common_block = 8;
    CHECK(!madvise((void *)(uintptr_t)constants, PAGES, MADV_DONTNEED));
    CHECK(!madvise(initialized, PAGES, MADV_DONTNEED) &&
          !madvise(common_block, PAGES, MADV_DONTNEED));
    CHECK_EQUAL(*(const volatile unsigned *)constants, 7);
    CHECK_EQUAL(through_the_gpu(initialized), 7);
    CHECK_EQUAL(through_the_gpu(common_block), 0);
}

CASE(a_constant_may_be_made_writable, "bare") {
    start();
    volatile unsigned *word = (unsigned *)(uintptr_t)constants;
    CHECK(!mprotect((void *)(uintptr_t)constants, PAGES, PROT_READ | PROT_WRITE));
    *word = 9;
    CHECK_EQUAL(through_the_gpu(constants), 9);
}

static void replace_pages(void *pages) {
    CHECK(mmap(pages, PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == pages);
    *(unsigned *)pages = 3;
}

CASE(static_pages_may_be_replaced_even_in_a_callback, "bare") {
    start();
    unsigned *registered = common_block + MIB;
    OK(api.cuMemHostRegister(registered, PAGES, CU_MEMHOST_DEVICEMAP));
    replace_pages(common_block);
    CHECK_EQUAL(through_the_gpu(common_block), 3);
    check_kernel_reaches(registered, PAGES);
    OK(api.cuLaunchHostFunc(NULL, replace_pages, common_block + 2 * MIB));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(through_the_gpu(common_block + 2 * MIB), 3);
    check_kernel_reaches(registered, PAGES);
}

CASE(registrations_across_the_shims_edges_neither_wait_nor_undo_others, "bare") {
    static unsigned *blocks[200];
    start();
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = malloc(60000);
        if (i == 50)
            tag(blocks[i], NULL);
    }
    Gate gate = gate_close(gpu_stream());
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        OK(api.cuMemHostRegister(blocks[i], 60000, CU_MEMHOST_DEVICEMAP));
    gate_open(gate);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        check_kernel_reaches(blocks[i], 60000);
        OK(api.cuMemsetD8(blocks[i], 1, 60000));
        OK(api.cuCtxSynchronize());
        CHECK_EQUAL(blocks[i][14999], 0x01010101);
        OK(api.cuMemHostUnregister(blocks[i]));
    }
}

/* Behind a kernel that waits for the host. */
static void check_small_uploads(unsigned *words) {
    void *device = gpu_allocate(512);
    CUstream stream = gpu_stream();
    CUDA_MEMCPY2D column = {
        {.type = CU_MEMORYTYPE_HOST, .host = words, .pitch = 4 * KIB},
        {.type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device + 256, .pitch = 64},
        64,
        4};
    fill(words, 16 * KIB, 1);
    Gate gate = gate_close(stream);
    OK(api.cuMemcpyHtoDAsync(device, words, 256, stream));
    OK(api.cuMemcpy2DAsync(&column, stream));
    memset(words, 0, 16 * KIB);
    gate_open(gate);
    OK(api.cuMemcpyDtoHAsync(words, device, 512, stream));
    CHECK(counts_from(words, 256, 1) && counts_from(words + 112, 64, 3 * KIB + 1));
}

CASE(small_uploads_do_not_hang, "bare UMSHIM_LOG=error") {
    start();
    check_small_uploads(counting(MIB, 0));
    check_small_uploads(common_block);
}

CASE(nor_wait_at_all_where_only_copies_had_static_data_registered, "bare") {
    gpu_start(0);
    void *device = gpu_allocate(2 * MIB);
    for (int i = 0; i < 3; i++)
        OK(api.cuMemcpyHtoD(device, common_block, 2 * MIB));
    check_small_uploads(common_block + (2 * MIB - 128) / sizeof *common_block);
    check_small_uploads(counting(MIB, 0));
    OK(api.cuMemHostRegister(common_block, MIB, CU_MEMHOST_DEVICEMAP));
    OK(api.cuMemHostRegister(common_block + MIB / 4, 2 * MIB, CU_MEMHOST_DEVICEMAP));
    check_kernel_reaches(common_block, MIB);
}

static void wait_for_host(void *go) {
    sem_wait(go);
}

CASE(nor_behind_a_callback_that_waits_for_the_host, "bare UMSHIM_LOG=error") {
    sem_t go;
    unsigned word = 5;
    start();
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(sizeof word);
    sem_init(&go, 0, 0);
    OK(api.cuMemcpyHtoDAsync(device, &word, sizeof word, stream));
    OK(api.cuLaunchHostFunc(stream, wait_for_host, &go));
    word = 6;
    __typeof__(standin_hold) *hold = STANDIN(hold); /* It would run the callback inside a query. */
    if (hold)
        hold(true);
    OK(api.cuMemcpyHtoDAsync(device, &word, sizeof word, stream));
    if (hold)
        hold(false);
    sem_post(&go);
    word = 0;
    OK(api.cuMemcpyDtoHAsync(&word, device, sizeof word, stream));
    CHECK_EQUAL(word, 6);
}

static void *give_up_unused_stack(void *index) {
    OK(api.cuCtxSetCurrent(gpu_context));
    tag(&index, NULL);
    size_t page = (size_t)getpagesize();
    char *end = (char *)align_down((uintptr_t)__builtin_frame_address(0) - KIB, page);
    CHECK(!madvise(end - MIB, MIB, MADV_DONTNEED));
    CHECK_EQUAL(through_the_gpu(&(unsigned){4}), 4);
    return NULL;
}

CASE(a_thread_may_give_up_its_unused_stack, "bare") {
    start();
    run_in_threads(1, give_up_unused_stack);
}

static atomic_bool forks_done;

static void *fork_or_unmap(void *index) {
    while (index && !forks_done)
        munmap(mmap(NULL, PAGES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGES);
    for (int i = 0; !index && i < 100; i++) {
        int status = -1;
        pid_t child = fork();
        if (!child)
            _exit(0);
        CHECK(waitpid(child, &status, 0) == child && !status);
    }
    forks_done = true;
    return NULL;
}

CASE(a_fork_may_meet_a_change_of_mappings, "once standin native") {
    gpu_start(0);
    unsigned *words = counting(MIB, 0);
    tag(&words, NULL);
    run_in_threads(2, fork_or_unmap);
}
