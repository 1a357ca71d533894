/* glibc's contract for the allocation functions. */
#include "tests/harness/cases.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define THRESHOLD (64 * KIB)

/* Keeps the compiler from judging a size. */
static size_t opaque(size_t size) {
    volatile size_t hidden = size;
    return hidden;
}

static bool is_zero(const char *bytes, size_t size) {
    return !size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1));
}

CASE(threshold_divides_the_heaps, "nocuda") {
    void *small = malloc(THRESHOLD - 1);
    void *large = malloc(THRESHOLD);
    CHECK_NORMAL(small);
    CHECK_OWNED(large);
    CHECK_EQUAL((uintptr_t)large % 256, 0);
    free(small);
    free(large);
}

CASE(every_function_is_served, "nocuda") {
    static const size_t sizes[] = {THRESHOLD, 3 * MIB + 1, 28 * MIB, 28 * MIB + 1, 70 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i];
        void *aligned = NULL;
        CHECK(!posix_memalign(&aligned, 64, size));
        char *blocks[] = {malloc(size),
                          calloc(size, 1),
                          calloc(1, size),
                          realloc(NULL, size),
                          reallocarray(NULL, size, 1),
                          aligned,
                          aligned_alloc(64, size),
                          memalign(64, size),
                          valloc(size),
                          pvalloc(size)};
        for (size_t j = 0; j < COUNT_OF(blocks); j++) {
            size_t usable = malloc_usable_size(blocks[j]);
            CHECK(usable >= size);
            CHECK_OWNED(blocks[j]);
            CHECK_OWNED(blocks[j] + usable - 1);
            blocks[j][0] = blocks[j][usable - 1] = (char)j;
        }
        CHECK_EQUAL(((uintptr_t)blocks[8] | (uintptr_t)blocks[9] | malloc_usable_size(blocks[9])) %
                        (size_t)getpagesize(),
                    0);
        for (size_t j = 0; j < COUNT_OF(blocks); j++) {
            CHECK_EQUAL(blocks[j][0], j);
            free(blocks[j]);
        }
    }
    CHECK_EQUAL(umshim_counter("fallbacks"), 0);
}

CASE(every_alignment_is_kept, "nocuda") {
    for (size_t alignment = sizeof(void *); alignment <= 128 * MIB; alignment *= 2)
        for (size_t size = THRESHOLD; size < 64 * MIB; size *= 24) {
            char *block = aligned_alloc(alignment, size);
            CHECK_EQUAL((uintptr_t)block % alignment, 0);
            CHECK_OWNED(block);
            CHECK_OWNED(block + size - 1);
            free(block);
        }
    void *rounded = memalign(opaque(3000), MIB);
    CHECK_EQUAL((uintptr_t)rounded % 4096, 0);
    CHECK_OWNED(rounded);
    free(rounded);
}

CASE(bad_requests_fail_as_in_glibc, "nocuda bare UMSHIM_LOG=error") {
    void *untouched = &untouched;
    void *block = counting(MIB, 1);
    static const size_t bad_alignments[] = {0, 4, 24};
    for (size_t i = 0; i < COUNT_OF(bad_alignments); i++)
        CHECK_EQUAL(posix_memalign(&untouched, bad_alignments[i], MIB), EINVAL);
    for (unsigned bits = 48; bits <= 64; bits += 8) {
        size_t huge = opaque(SIZE_MAX >> (64 - bits));
        CHECK_EQUAL(posix_memalign(&untouched, 64, huge), ENOMEM);
        errno = 0;
        CHECK(!malloc(huge) && errno == ENOMEM);
        errno = 0;
        CHECK(!calloc(huge, huge) && errno == ENOMEM);
        errno = 0;
        CHECK(!pvalloc(huge) && errno == ENOMEM);
        errno = 0;
        CHECK(!realloc(block, huge) && errno == ENOMEM);
        errno = 0;
        CHECK(!reallocarray(block, huge, huge) && errno == ENOMEM);
    }
    CHECK(untouched == &untouched && counts_from(block, MIB, 1));
    free(block);
}

CASE(success_keeps_errno, "nocuda UMSHIM_RETAIN=0") {
    for (size_t size = THRESHOLD; size < GIB / 4; size *= 8) {
        errno = EDOM;
        void *block = realloc(calloc(1, size), 2 * size);
        CHECK_EQUAL(errno, EDOM);
        CHECK_OWNED(block);
        errno = EDOM;
        free(block);
        CHECK_EQUAL(errno, EDOM);
    }
}

CASE(size_zero, "nocuda UMSHIM_THRESHOLD=0") {
    void *first = malloc(opaque(0));
    void *second = calloc(opaque(0), 8);
    CHECK(first && second && first != second);
    CHECK_EQUAL(malloc_usable_size(NULL), 0);
    int64_t before = umshim_counter("live_bytes");
    CHECK(!realloc(counting(MIB, 0), opaque(0)));
    CHECK_EQUAL(umshim_counter("live_bytes"), before);
    free(first);
    free(second);
    free(NULL);
}

CASE(threshold_zero_takes_all, "nocuda UMSHIM_THRESHOLD=0") {
    static char *blocks[20000];
    for (size_t size = 1; size < COUNT_OF(blocks); size += 1 + size / 50) {
        blocks[size] = memset(malloc(size), (int)size, size);
        CHECK_OWNED(blocks[size] + size - 1);
    }
    for (size_t size = 1; size < COUNT_OF(blocks); size += 1 + size / 50) {
        CHECK_EQUAL(blocks[size][size - 1], (char)size);
        free(blocks[size]);
    }
}

CASE(calloc_is_zero_when_fresh_and_after_reuse, "nocuda") {
    static const size_t sizes[] = {MIB,           20 * MIB, THRESHOLD, 40 * MIB,
                                   100 * MIB + 3, 33 * MIB, 5 * MIB};
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            char *block = calloc(sizes[i], 1);
            CHECK_OWNED(block);
            CHECK(is_zero(block, sizes[i]));
            free(memset(block, 0xff, sizes[i]));
        }
    CHECK(umshim_counter("pool_hits") > 0);
}

CASE(realloc_crosses_every_boundary, "nocuda") {
    static const size_t sizes[] = {100,          THRESHOLD, 8,        5 * MIB,  6 * MIB,   40 * MIB,
                                   41 * MIB,     130 * MIB, 50 * MIB, 20 * MIB, 200 * KIB, 40 * MIB,
                                   THRESHOLD - 4};
    unsigned *block = NULL;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        block = realloc(block, sizes[i]);
        CHECK_KIND(block, sizes[i] < THRESHOLD ? UMSHIM_KIND_NONE : expected_kind());
        CHECK(!i || counts_from(block, size_min(sizes[i], sizes[i - 1]), (unsigned)i - 1));
        fill(block, sizes[i], (unsigned)i);
    }
    free(block);
}

CASE(stepwise_realloc_moves_rarely, "nocuda") {
    char *block = NULL;
    size_t moves = 0;
    for (size_t size = THRESHOLD; size <= 192 * MIB; size += THRESHOLD) {
        uintptr_t before = (uintptr_t)block;
        block = realloc(block, size);
        CHECK(block);
        moves += (uintptr_t)block != before;
        block[size - 1] = (char)(size / THRESHOLD);
    }
    CHECK_OWNED(block);
    for (size_t size = THRESHOLD; size <= 192 * MIB; size += THRESHOLD)
        CHECK_EQUAL(block[size - 1], (char)(size / THRESHOLD));
    CHECK(moves < 40);
    free(block);
}

static unsigned *handed_over[4];

static void *allocate_in_thread(void *index) {
    handed_over[(size_t)index] = counting(MIB << 2 * (size_t)index, 7);
    return NULL;
}

static void *free_in_thread(void *index) {
    free(handed_over[(size_t)index]);
    return NULL;
}

CASE(any_thread_may_free, "nocuda") {
    run_in_threads(COUNT_OF(handed_over), allocate_in_thread);
    run_in_threads(COUNT_OF(handed_over), free_in_thread);
    CHECK_EQUAL(umshim_counter("live_bytes"), 0);
}

static void *allocate_while_cancelled(void *result) {
    pthread_cancel(pthread_self());
    *(void **)result = malloc(40 * MIB);
    pthread_testcancel();
    return NULL;
}

CASE(malloc_is_no_cancellation_point, "nocuda") {
    pthread_t thread;
    void *block = NULL;
    CHECK(!pthread_create(&thread, NULL, allocate_while_cancelled, &block) &&
          !pthread_join(thread, NULL));
    CHECK_OWNED(block);
    free(block);
}

CASE(dropped_pages_read_as_zero, "nocuda bare") {
    char *block = memset(aligned_alloc(64 * KIB, MIB), 1, MIB);
    CHECK_OWNED(block);
    CHECK(!madvise(block + 64 * KIB, 128 * KIB, MADV_DONTNEED));
    CHECK(is_zero(block + 64 * KIB, 128 * KIB) && block[64 * KIB - 1] && block[192 * KIB]);
    CHECK(!mprotect(block, 64 * KIB, PROT_NONE) && !madvise(block, 64 * KIB, MADV_DONTNEED));
    CHECK(!mprotect(block, 64 * KIB, PROT_READ | PROT_WRITE) && is_zero(block, 64 * KIB));
    if (expected_kind() > UMSHIM_KIND_UNREGISTERED) {
        gpu_start(0);
        check_kernel_reaches(block, MIB);
    }
    free(block);
}

CASE(a_guard_page_goes_with_its_block, "nocuda") {
    char *block = aligned_alloc(64 * KIB, 40 * MIB);
    uintptr_t address = (uintptr_t)block;
    CHECK(!mprotect(block, 64 * KIB, PROT_NONE));
    free(block);
    block = memset(aligned_alloc(64 * KIB, 40 * MIB), 1, 40 * MIB);
    CHECK_EQUAL(block, address);
    CHECK_OWNED(block);
    free(block);
}

/* The program's constructors run after the shim's; its preinit functions before anything. */
static void *from_preinit, *from_constructor;

static void allocate_first(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "allocation_before_main"))
        from_preinit = malloc(MIB);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const first)(int, char **) = allocate_first;

__attribute__((constructor)) static void allocate_early(void) {
    if (from_preinit)
        from_constructor = counting(MIB, 5);
}

CASE(allocation_before_main, "nocuda") {
    CHECK(from_preinit && counts_from(from_constructor, MIB, 5));
    from_preinit = realloc(from_preinit, 2 * MIB);
    CHECK_OWNED(from_preinit);
    free(from_preinit);
    free(from_constructor);
}

/* Through a volatile pointer, so that the compiler lets these mistakes pass. */
static void (*volatile release)(void *) = free;

CASE_SAYING(double_free_aborts, "nocuda aborts", "free(0x.*): double free") {
    void *keeps_the_chunk = counting(MIB, 0);
    void *block = counting(MIB, 0);
    release(block);
    release(block);
    release(keeps_the_chunk);
}

CASE_SAYING(double_free_of_a_whole_block_aborts, "nocuda aborts", "free(0x.*): double free") {
    void *block = counting(40 * MIB, 0);
    release(block);
    release(block);
}

CASE_SAYING(wild_free_aborts, "nocuda aborts", "invalid pointer, 4096 bytes into the allocation") {
    release(counting(MIB, 0) + 1024);
}
