#include "shim/blocks/block_map.h"
#include "shim/heap/heap.h"
#include "shim/heap/pool.h"
#include "shim/heap/quarantine.h"
#include "tests/harness/random.h"
#include "tests/unit/suites.h"

#include <pthread.h>
#include <stdlib.h>

#define THREADS 4

static void refuse(const ErrorText *complaint) {
    ck_abort_msg("%s", complaint->text);
}

static void start(const char *rule) {
    setenv("UMSHIM_START", rule, true);
    setenv("UMSHIM_RETAIN", "200M", true);
    options_load(refuse);
    session_loaded();
}

static char *allocate(size_t size) {
    return heap_allocate(&(Request){.size = size}, allocate);
}

static Allocation allocation_of(void *start) {
    return heap_allocation(block_map_find((uintptr_t)start), start, "test");
}

static void release(void *start) {
    Allocation allocation = allocation_of(start);
    heap_free(&allocation);
}

static void check_all_goes_back(void) {
    ck_assert(pool_trim(0));
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        ck_assert_uint_eq(source_held(kind), 0);
}

/* This leans on behaviour that jemalloc does not promise. */
START_TEST(a_chunk_is_returned_exactly_when_it_is_empty) {
    start("lazy");
    for (size_t size = 1; size <= ARENA_LARGEST; size *= 3) {
        char *blocks[] = {allocate(size), allocate(size)};
        ck_assert_ptr_eq(block_map_find((uintptr_t)blocks[0]),
                         block_map_find((uintptr_t)blocks[1]));
        release(blocks[0]);
        ck_assert_uint_eq(pool_idle_bytes(), 0);
        release(blocks[1]);
        ck_assert_uint_eq(pool_idle_bytes(), 66 * MIB);
    }
    check_all_goes_back();
}
END_TEST

START_TEST(interior_pointers_find_their_allocation) {
    start("lazy");
    uint64_t random = 1;
    Span spans[300];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        size_t size = random_size(&random, 0, 26);
        spans[i] = span_of(allocate(size), size);
    }
    for (int probe = 0; probe < 100000; probe++) {
        Span near = spans[random_next(&random) % COUNT_OF(spans)];
        uintptr_t address = near.start - 100 + random_next(&random) % (span_size(near) + 200);
        uintptr_t expected = 0;
        for (size_t i = 0; i < COUNT_OF(spans); i++)
            expected = span_holds(spans[i], address) ? spans[i].start : expected;
        Allocation found;
        if ((allocation_find(address, &found) ? (uintptr_t)found.start : 0) != expected)
            ck_abort_msg("wrong allocation for %#zx", address);
    }
}
END_TEST

START_TEST(a_held_block_waits_for_the_tickets_before_it) {
    start("lazy");
    Ticket *first = quarantine_open();
    Ticket *second = quarantine_open();
    release(allocate(40 * MIB));
    Ticket *later = quarantine_open();
    quarantine_close(second);
    ck_assert_uint_eq(pool_idle_bytes(), 0);
    quarantine_close(first);
    ck_assert_uint_gt(pool_idle_bytes(), 40 * MIB);
    quarantine_close(later);
    check_all_goes_back();
}
END_TEST

static char *_Atomic slots[32];
static atomic_size_t wrong;

/* Blocks pass between threads through the slots. */
static void *churn(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (int step = 0; step < 3000; step++) {
        size_t size = random_size(&random, 4, step % 50 ? 22 : 26);
        char *block = allocate(size);
        Allocation allocation = allocation_of(block);
        char *resized = heap_resize(&allocation, size + size / 8);
        block = resized ? resized : block;
        wrong +=
            !kind_is(allocation.block->kind, GPU_VISIBLE) && option(OPTION_START) == START_EAGER;
        memcpy(block, &block, sizeof(char *));
        if ((block = atomic_exchange(&slots[random_next(&random) % COUNT_OF(slots)], block))) {
            wrong += memcmp(block, &block, sizeof(char *)) != 0;
            release(block);
        }
        if (seed == NULL && step == 1000)
            session_follow(CUDA_SUCCESS, choice_make);
        if (session_running())
            heap_register_early_blocks();
    }
    return NULL;
}

static void churn_in_threads(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    heap_register_early_blocks();
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        ck_assert_int_ne(allocation_of(slots[i]).block->kind, MEMORY_UNREGISTERED);
        release(slots[i]);
    }
    ck_assert_uint_eq(wrong, 0);
    check_all_goes_back();
}

START_TEST(threads_share_the_drivers_memory) {
    start("eager");
    churn_in_threads();
}
END_TEST

START_TEST(cuda_may_start_among_allocating_threads) {
    start("lazy");
    churn_in_threads();
}
END_TEST

Suite *heap_suite(void) {
    return suite_of("heap", (const TTest *[]){a_chunk_is_returned_exactly_when_it_is_empty,
                                              interior_pointers_find_their_allocation,
                                              a_held_block_waits_for_the_tickets_before_it,
                                              threads_share_the_drivers_memory,
                                              cuda_may_start_among_allocating_threads, NULL});
}
