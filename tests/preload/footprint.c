/* How much memory the heap holds, its limits, and how often it calls the driver. */
#include "tests/harness/cases.h"
#include "tests/harness/random.h"

#include <unistd.h>

#ifdef __aarch64__
#define HELD_PERCENT 145 /* Its jemalloc is built for 64 KiB pages. */
#else
#define HELD_PERCENT (expected_kind() >= UMSHIM_KIND_MANAGED ? 145 : 135) /* Whole granules. */
#endif

static size_t held(void) {
    return (size_t)umshim_counter("held_bytes");
}

CASE(a_huge_array_wastes_under_one_percent, "nocuda UMSHIM_PIN_LIMIT=3G") {
    size_t size = 2 * GIB + 1;
    char *array = malloc(size);
    CHECK_OWNED(array + size - 1);
    CHECK(held() < size + size / 100);
    free(array);
}

CASE(many_blocks_need_few_driver_calls, "UMSHIM_THRESHOLD=16K UMSHIM_PIN_LIMIT=3G") {
    static void *blocks[100000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = malloc(16 * KIB);
        CHECK_EQUAL(umshim_kind(blocks[i]), expected_kind());
    }
    CHECK_OWNED(blocks[COUNT_OF(blocks) - 1]);
    CHECK(umshim_counter("driver_calls") < 50);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

CASE(idle_memory_goes_back_past_the_bound, "nocuda UMSHIM_RETAIN=150M") {
    void *blocks[12];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = malloc(i % 2 ? 20 * MIB : 50 * MIB);
        CHECK_OWNED(blocks[i]);
    }
    CHECK(held() > 400 * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
    CHECK(held() > 0 && held() <= 150 * MIB);
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    CHECK_EQUAL(held(), 0);
}

CASE(a_warm_heap_makes_no_driver_call, "standin") {
    gpu_start(0);
    size_t calls = 0;
    for (int round = 0; round < 3; round++) {
        calls = STANDIN(count)("all");
        for (size_t size = 64 * KIB; size <= 128 * MIB; size *= 2) {
            void *block = malloc(size);
            CHECK_EQUAL(umshim_kind(block), expected_kind());
            free(block);
        }
    }
    CHECK_EQUAL(STANDIN(count)("all"), calls);
}

CASE(churn_holds_little_more_than_is_live, "nocuda UMSHIM_RETAIN=100M UMSHIM_PIN_LIMIT=3G") {
    static char *blocks[1500];
    uint64_t random = 1;
    for (int step = 1; step <= 200000; step++) {
        char **slot = &blocks[random_next(&random) % COUNT_OF(blocks)];
        free(*slot);
        *slot = malloc(random_size(&random, 16, 22));
        CHECK_EQUAL(umshim_kind(*slot), expected_kind());
        if (step % 20000 == 0)
            CHECK(held() <= (size_t)umshim_counter("live_bytes") * HELD_PERCENT / 100 + 100 * MIB);
    }
}

CASE(a_sparse_calloc_stays_sparse_without_cuda, "once UMSHIM_START=lazy") {
    for (int round = 0; round < 2; round++) {
        char *array = calloc(GIB, 1);
        CHECK_KIND(array, UMSHIM_KIND_UNREGISTERED);
        for (size_t offset = 0; offset < GIB; offset += 4 * MIB)
            CHECK_EQUAL(array[offset]++, 0);
        CHECK(resident_bytes() < 100 * MIB);
        free(array);
    }
}

CASE_SAYING(past_the_pin_limit_comes_the_normal_heap, "UMSHIM_PIN_LIMIT=100M",
            "100 MiB (UMSHIM_PIN_LIMIT)") {
    void *blocks[] = {counting(60 * MIB, 0), malloc(60 * MIB), malloc(60 * MIB), malloc(MIB)};
    for (size_t i = 1; i < COUNT_OF(blocks); i++) {
        CHECK(blocks[i]);
        CHECK_NORMAL(blocks[i]);
        free(blocks[i]);
    }
    free(blocks[0]);
    free(counting(90 * MIB, 0));
}

CASE(an_upper_size_leaves_larger_ones_out, "UMSHIM_MAX_SIZE=10M") {
    void *block = realloc(counting(10 * MIB, 3), 10 * MIB + 1);
    CHECK_NORMAL(block);
    CHECK(counts_from(block, 10 * MIB, 3));
    free(block);
}

static void *frames[4];

static void *use_frames(void *index) {
    for (size_t round = 0; round < 20; round++) {
        free(frames[(size_t)index]);
        frames[(size_t)index] = malloc(round % 2 ? 18000000 : 40 * MIB);
        CHECK_EQUAL(umshim_kind(frames[(size_t)index]), expected_kind());
    }
    return NULL;
}

CASE(a_reserve_serves_every_size_without_the_driver,
     "UMSHIM_RESERVE=300M UMSHIM_RETAIN=0 UMSHIM_REACH=off") {
    gpu_start(0);
    CHECK_EQUAL(umshim_counter("driver_calls"), 1);
    run_in_threads(COUNT_OF(frames), use_frames);
    CHECK_OWNED(frames[0]);
    check_kernel_reaches(frames[0], 18000000);
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        free(frames[i]);
    umshim_trim(0);
    CHECK(held() >= 300 * MIB);
    CHECK_EQUAL(umshim_counter("driver_calls"), 1);
    free(counting(400 * MIB, 0));
}
