/* What the shim assumes of managed memory's pages and lifetime. Resets, exits and forks are in
 * away.c and lifetime.c. */
#include "tests/preload/assumptions.h"

#include "shim/base/spans.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

/* The driver reserves addresses long before it maps them, so only what can be read counts. */
static size_t list_mappings(Span *spans, size_t room) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t count = 0;
    CHECK(maps);
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        char *rest = line;
        CHECK(count < room);
        spans[count].start = strtoull(rest, &rest, 16);
        spans[count].end = strtoull(rest + 1, &rest, 16);
        count += rest[1] == 'r';
    }
    free(line);
    fclose(maps);
    return count;
}

CASE(a_new_mapping_reads_as_zero, "managed") {
    static const size_t sizes[] = {4 * MIB, 68 * MIB, 68 * MIB, 4 * MIB, 130 * MIB, 68 * MIB};
    static Span before[8192];
    size_t new_ones = 0;
    set_up();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t count = list_mappings(before, COUNT_OF(before));
        unsigned *block = allocate(sizes[i]);
        bool is_new = true;
        while (count--)
            is_new &= !span_overlaps(before[count], span_of(block, sizes[i]));
        new_ones += is_new;
        /* A page is first used by a prefetch, by a kernel's fault or by the CPU's. */
        send(block, sizes[i] / 4);
        run_kernel_on(block, sizes[i] / 2);
        for (size_t word = 0; is_new && word < sizes[i] / sizeof *block; word++)
            CHECK_EQUAL(block[word], word < sizes[i] / 2 / sizeof *block);
        /* Leaves dirty pages on both sides, for the next to be given. */
        fill(block, sizes[i], 7);
        send(block, sizes[i]);
        release(block);
    }
    CHECK(new_ones);
}

CASE(pages_are_absent_until_the_cpu_touches_them, "managed") {
    set_up();
    unsigned *fresh = whole_blocks(allocate(BYTES + BLOCK));
    CHECK_ABSENT(fresh, BYTES);
    fill(fresh, BYTES, 0);
    CHECK_PRESENT(fresh, BYTES);
}

CASE(prefetched_pages_are_absent_until_the_cpu_reads_them, "managed") {
    set_up();
    send(words + BLOCK_WORDS, BLOCK);
    CHECK_ABSENT(words + BLOCK_WORDS, BLOCK);
    CHECK_EQUAL(bytes_present(words, BYTES), BYTES - BLOCK);
    CHECK(counts_from(words, BYTES, 0));
    CHECK_PRESENT(words, BYTES);
}

CASE(pages_that_a_kernel_wrote_are_absent, "managed") {
    set_up();
    run_kernel_on(words, BYTES);
    CHECK_ABSENT(words, BYTES);
    CHECK(counts_from(words, BYTES, 1));
}

CASE(a_fault_moves_no_more_than_its_block, "managed") {
    set_up();
    run_kernel_on(words + BLOCK_WORDS, BLOCK);
    CHECK_PRESENT(words, BLOCK);
    CHECK_PRESENT(words + 2 * BLOCK_WORDS, BLOCK);
    send(words, BYTES);
    CHECK(counts_from(words + BLOCK_WORDS, BLOCK, BLOCK_WORDS + 1));
    CHECK_ABSENT(words, BLOCK);
    CHECK_ABSENT(words + 2 * BLOCK_WORDS, BLOCK);
}

/* Other processes allocate too, so it looks for a drop of an unusual size, and tries again. */
CASE(pages_on_the_gpu_lower_its_free_memory, "managed") {
    size_t bytes = 94 * MIB;
    bool lowered = false;
    set_up();
    for (int round = 0; !lowered && round < 8; round++) {
        size_t before = 0;
        size_t after = 0;
        void *block = allocate(bytes);
        OK(api.cuMemGetInfo(&before, &(size_t){0}));
        send(block, bytes);
        OK(api.cuMemGetInfo(&after, &(size_t){0}));
        lowered = before - after >= bytes - 4 * BLOCK && before - after <= bytes + 4 * BLOCK;
    }
    CHECK(lowered);
}

/* The shim does not see this kernel, so it calls the driver as if the kernel had only just begun.
 */
CASE(malloc_and_free_do_not_wait_for_another_contexts_kernel, "managed UMSHIM_RETAIN=0") {
    set_up();
    free(counting(40 * MIB, 0));
    int64_t calls = umshim_counter("driver_calls");
    Gate gate = spin();
    unsigned *block = counting(40 * MIB, 0);
    CUstream idle = gpu_stream();
    OK(api.cuMemPrefetchAsync(block, 20 * MIB, 0, idle));
    OK(api.cuStreamSynchronize(idle));
    free(block);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
    CHECK(umshim_counter("driver_calls") >= calls + 2);
    stop_spinning(gate);
}

CASE(pages_on_the_gpu_survive_a_gpu_fault, "managed") {
    set_up();
    run_kernel_on(words, BYTES);
    gpu_add_one((void *)8, 1, NULL);
    CHECK_EQUAL(api.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(counts_from(words, BYTES, 1));
}

/* Through the hooks. cuda.h bars managed memory from this call, and a program that has registered
 * its buffer cannot know that it is managed. */
CASE(a_stream_can_write_a_value_to_a_registered_buffer, "managed") {
    alarm(PATIENCE_SECONDS);
    gpu_start(0);
    if (!gpu_unhooked("cuStreamWriteValue32_v2"))
        skip("the driver has no cuStreamWriteValue32_v2");
    CUresult (*write_value)(CUstream, void *, uint32_t, unsigned) =
        dlsym(RTLD_DEFAULT, "cuStreamWriteValue32_v2");
    void *device = NULL;
    words = counting(BYTES, 0);
    OK(api.cuMemHostRegister(words, BYTES, CU_MEMHOST_DEVICEMAP));
    OK(api.cuMemHostGetDevicePointer(&device, words, 0));
    OK(write_value(gpu_stream(), device, 77, 0));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(*words, 77);
}

/* The manual gives this limit and the next. */
CASE(linux_refuses_a_shared_futex_on_it, "managed") {
    if (STANDIN(count))
        skip("the stand-in's mapping is a file's, which may hold a shared futex");
    set_up();
    CHECK_EQUAL(syscall(SYS_futex, words, FUTEX_WAKE_PRIVATE, 1), 0);
    CHECK_EQUAL(syscall(SYS_futex, words, FUTEX_WAKE, 1), -1);
    CHECK_EQUAL(errno, EFAULT);
}

#define VERB(name, ...) ((void *(*)(__VA_ARGS__))dlsym(verbs, #name))

/* An older kernel to which the check was backported fails this, and is the safer for it. */
CASE(rdma_registration_is_refused_from_linux_6_5, "managed") {
    enum { LOCAL_WRITE = 1 };
    static char ordinary[4 * KIB];
    if (STANDIN(count))
        skip("the stand-in's mapping is a file's, which may be pinned");
    set_up();
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
    void **devices = verbs ? VERB(ibv_get_device_list, int *)(NULL) : NULL;
    void *device = devices && *devices ? VERB(ibv_open_device, void *)(*devices) : NULL;
    void *domain = device ? VERB(ibv_alloc_pd, void *)(device) : NULL;
    void *(*pin)(void *, void *, size_t, int) = domain ? dlsym(verbs, "ibv_reg_mr") : NULL;
    if (!pin || !pin(domain, ordinary, sizeof ordinary, LOCAL_WRITE))
        skip("needs an RDMA device that registers ordinary memory");
    struct utsname system;
    CHECK(!uname(&system));
    int error = pin(domain, words, sizeof ordinary, LOCAL_WRITE) ? 0 : errno;
    CHECK_EQUAL(error, strverscmp(system.release, "6.5") >= 0 ? EFAULT : 0);
}
