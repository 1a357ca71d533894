/* Random operations from several threads, checked against a model of what each block must hold. */
#include "tests/harness/cases.h"
#include "tests/harness/random.h"

#include <malloc.h>
#include <pthread.h>

#define THREADS 4
#define STEPS 4000
#define STRIDE 65521 /* between the bytes that are written and checked */

typedef struct {
    pthread_mutex_t lock;
    unsigned char *block;
    size_t size;
    unsigned char pattern;
} Slot;

static Slot slots[48];
static size_t threshold;

static void check_holds(const unsigned char *block, size_t size, unsigned char pattern) {
    for (size_t offset = 0; offset < size; offset += STRIDE)
        CHECK_EQUAL(block[offset], pattern);
}

static void renew(Slot *slot, uint64_t *random) {
    size_t size =
        random_next(random) % 64 ? random_size(random, 2, 23) : random_size(random, 24, 26);
    size_t alignment = (size_t)8 << random_next(random) % 12;
    unsigned choice = (unsigned)(random_next(random) % 4);
    if (choice == 0) {
        slot->block = realloc(slot->block, size);
        check_holds(slot->block, size_min(size, slot->size), slot->pattern);
    } else {
        free(slot->block);
        slot->block = choice == 1   ? malloc(size)
                      : choice == 2 ? calloc(size, 1)
                                    : memalign(alignment, size);
    }
    if (choice == 2) {
        check_holds(slot->block, size, 0);
        CHECK_EQUAL(slot->block[size - 1], 0);
    }
    CHECK(choice != 3 || (uintptr_t)slot->block % alignment == 0);
    slot->size = size;
}

static void *work(void *index) {
    const char *seed = getenv("TEST_SEED");
    uint64_t random = (seed ? strtoull(seed, NULL, 10) : 1) * THREADS + (uintptr_t)index;
    for (int step = 0; step < STEPS; step++) {
        Slot *slot = &slots[random_next(&random) % COUNT_OF(slots)];
        pthread_mutex_lock(&slot->lock);
        check_holds(slot->block, slot->size, slot->pattern);
        CHECK(!slot->size || slot->block[slot->size - 1] == slot->pattern);
        renew(slot, &random);
        int kind = slot->size >= threshold ? expected_kind() : UMSHIM_KIND_NONE;
        CHECK_EQUAL(umshim_kind(slot->block + random_next(&random) % slot->size), kind);
        CHECK(malloc_usable_size(slot->block) >= slot->size);
        slot->pattern = (unsigned char)(random_next(&random) | 1);
        for (size_t offset = 0; offset < slot->size; offset += STRIDE)
            slot->block[offset] = slot->pattern;
        slot->block[slot->size - 1] = slot->pattern;
        pthread_mutex_unlock(&slot->lock);
    }
    return NULL;
}

static void run(void) {
    run_in_threads(THREADS, work);
    size_t live = 0;
    for (Slot *slot = slots; slot < slots + COUNT_OF(slots); slot++) {
        CHECK_KIND(slot->block, slot->size >= threshold ? expected_kind() : UMSHIM_KIND_NONE);
        live += slot->size >= threshold ? slot->size : 0;
    }
    CHECK_EQUAL(umshim_counter("live_bytes"), live);
    for (Slot *slot = slots; slot < slots + COUNT_OF(slots); slot++)
        free(slot->block);
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

CASE(with_the_default_threshold, "sanitized nocuda UMSHIM_RETAIN=300M") {
    threshold = 64 * KIB;
    run();
}

CASE(with_threshold_zero, "nocuda UMSHIM_THRESHOLD=0") {
    run();
}
