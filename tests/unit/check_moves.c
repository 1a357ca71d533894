/* The policy's arithmetic, and migrating memory's threads under the sanitizers. */
#include "shim/blocks/block_map.h"
#include "shim/driver/submission.h"
#include "shim/heap/heap.h"
#include "shim/heap/pool.h"
#include "shim/kinds/operations.h"
#include "shim/migrating/loans.h"
#include "shim/migrating/userfault.h"
#include "shim/placement/history.h"
#include "tests/harness/random.h"
#include "tests/unit/suites.h"

#include <pthread.h>
#include <stdlib.h>

#define TURNS 10000

/* The CPU takes a granule back after every `launches`. Returns how many turns it moved in. */
static size_t count_moves(uint64_t launches, uint64_t moving_time, uint64_t home_time) {
    History history = {0};
    uint64_t now = 0;
    size_t moves = 0;
    for (size_t turn = 0; turn < TURNS; turn++) {
        bool moving = !history.hold;
        if (moving)
            history_start_stay(&history, now);
        moves += moving;
        now += moving ? moving_time : home_time;
        history_update(&history, launches * GRANULE, moving ? history_round_trip(GIB) : 0, now);
    }
    return moves;
}

START_TEST(moves_that_pay_go_on_and_others_become_rare) {
    ck_assert_uint_eq(count_moves(20, MILLISECOND, MILLISECOND), TURNS);
    ck_assert_uint_le(count_moves(1, 2 * MILLISECOND, MILLISECOND), TURNS / 500);
    ck_assert_uint_le(count_moves(1, MILLISECOND, MILLISECOND), TURNS / 500);
    ck_assert_uint_ge(count_moves(1, MILLISECOND, 3 * MILLISECOND), TURNS * 98 / 100);
    ck_assert_uint_ge(count_moves(1, MILLISECOND, 50 * MILLISECOND), TURNS * 995 / 1000);
}
END_TEST

START_TEST(a_pause_of_the_programs_own_does_not_end_a_hold) {
    History history = {0};
    uint64_t now = 0;
    while (!history.hold)
        history_update(&history, GRANULE, history_round_trip(GIB), now += 2 * MILLISECOND);
    history_update(&history, GRANULE, 0, now += 10 * SECOND);
    history_update(&history, GRANULE, 0, now + MILLISECOND);
    ck_assert_uint_gt(history.hold, 0);
}
END_TEST

static atomic_size_t wrong, moved;

static void *write_and_move(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (int round = 0; round < 6; round++) {
        size_t count = random_size(&random, 14, 21);
        unsigned *words =
            heap_allocate(&(Request){count * sizeof *words, .zeroed = true}, write_and_move);
        Block *block = block_map_find((uintptr_t)words);
        ck_assert_int_eq(block->kind, MEMORY_MIGRATING);
        for (unsigned step = 0; step < 8; step++) {
            size_t first = random_next(&random) % count;
            Move move = {span_of(words + first, (count - first) * sizeof *words),
                         step % 4 == 3 ? CU_DEVICE_CPU : 0, .room = GIB, .exact = true};
            operations_of(block->kind)->move(&move);
            moved += move.moved;
            for (size_t i = 0; i < count; i += count / 23)
                wrong += words[i]++ != step;
            submission_begin();
            loans_before_work();
            submission_end();
        }
        Allocation allocation = heap_allocation(block, words, "test");
        heap_free(&allocation);
    }
    return NULL;
}

START_TEST(threads_write_while_their_memory_moves) {
    pthread_t threads[3];
    setenv("UMSHIM_MEMORY", "migrating", true);
    setenv("UMSHIM_START", "eager", true);
    setenv("UMSHIM_RETAIN", "0", true);
    ck_assert(options_load(NULL));
    session_loaded();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, write_and_move, (void *)i);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_gt(moved, 0);
    ck_assert_uint_gt(counters[COUNTER_LENT_BYTES], 0);
    ck_assert(pool_trim(0));
    ck_assert_uint_eq(residency_bytes_on_gpus(), 0);
}
END_TEST

/* tests/run says so where migrating memory cannot be had. */
Suite *moves_suite(void) {
    bool can_migrate = userfault_available(&(ErrorText){""});
    return suite_of("moves",
                    (const TTest *[]){moves_that_pay_go_on_and_others_become_rare,
                                      a_pause_of_the_programs_own_does_not_end_a_hold,
                                      can_migrate ? threads_write_while_their_memory_moves : NULL,
                                      NULL});
}
