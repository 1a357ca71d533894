/* Seeded random work by several threads, on their own stripes of shared arrays and on arrays of
 * their own. Each keeps what its words should be, and the CPU must always find that. */
#include "tests/harness/random.h"
#include "tests/harness/whereabouts.h"

#include <unistd.h>

#define THREADS 3
#define STEPS 120
#define STRIPE_WORDS (3 * MIB + 12345) /* so that stripes share pages */
#define CELL_WORDS 1000
#define MOST_CELLS (STRIPE_WORDS / CELL_WORDS)

/* Each cell of 1000 words holds one value throughout. */
typedef struct {
    unsigned *words;
    size_t cells;
    unsigned expected[MOST_CELLS];
} Array;

typedef struct {
    Array *array;
    size_t first, count; /* cells */
} Part;

static unsigned *shared;
static uint64_t seed;

static unsigned *words_of(Part part) {
    return part.array->words + part.first * CELL_WORDS;
}

static size_t bytes_of(Part part) {
    return part.count * CELL_WORDS * sizeof(unsigned);
}

static Part choose_part(Array *array, uint64_t *random) {
    size_t count = size_min(random_size(random, 0, 13), array->cells);
    return (Part){array, random_next(random) % (array->cells - count + 1), count};
}

static void expect_one_more(Part part) {
    for (size_t i = 0; i < part.count; i++)
        part.array->expected[part.first + i]++;
}

static void check_part(Part part) {
    for (size_t i = 0; i < part.count * CELL_WORDS; i += 37)
        CHECK_EQUAL(words_of(part)[i], part.array->expected[part.first + i / CELL_WORDS]);
}

static void add_one_on_host(void *data) {
    Part part = *(Part *)data;
    unsigned *words = words_of(part);
    for (size_t i = 0; i < part.count * CELL_WORDS; i++)
        words[i]++;
}

static void renew(Array *array, uint64_t *random) {
    free(array->words);
    array->cells = size_min(random_size(random, 5, 12), MOST_CELLS);
    array->words = calloc(array->cells * CELL_WORDS, sizeof(unsigned));
    CHECK_OWNED(array->words);
    memset(array->expected, 0, sizeof array->expected);
}

static void take_step(Array arrays[2], uint64_t *random, CUstream stream, void *device) {
    Part part = choose_part(&arrays[random_next(random) % 2], random);
    uint64_t choice = random_next(random) % 16;
    if (choice < 7) {
        gpu_add_one(words_of(part), part.count * CELL_WORDS, stream);
        expect_one_more(part);
        return;
    }
    if (choice == 7) {
        OK(api.cuLaunchHostFunc(stream, add_one_on_host, &part));
        gpu_add_one(words_of(part), part.count * CELL_WORDS, stream);
        expect_one_more(part);
        expect_one_more(part);
    } else if (choice == 8) {
        OK(api.cuMemcpyHtoDAsync(device, words_of(part), bytes_of(part), stream));
        gpu_add_one(device, part.count * CELL_WORDS, stream);
        OK(api.cuMemcpyDtoHAsync(words_of(part), device, bytes_of(part), stream));
        expect_one_more(part);
    } else if (choice == 9) {
        umshim_prefetch(words_of(part), bytes_of(part), (int)(random_next(random) % 2) - 1, stream);
    }
    OK(api.cuStreamSynchronize(stream));
    check_part(part);
    if (choice == 10) {
        renew(&arrays[1], random);
    } else if (choice > 12) {
        add_one_on_host(&part);
        expect_one_more(part);
    }
}

static void *work(void *index) {
    uint64_t random = seed * THREADS + (size_t)index;
    Array arrays[2] = {{shared + (size_t)index * STRIPE_WORDS, MOST_CELLS}};
    OK(api.cuCtxSetCurrent(gpu_context));
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(STRIPE_WORDS * sizeof(unsigned));
    renew(&arrays[1], &random);
    for (int step = 0; step < STEPS; step++)
        take_step(arrays, &random, stream, device);
    OK(api.cuStreamSynchronize(stream));
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        check_part((Part){&arrays[i], 0, arrays[i].cells});
    free(arrays[1].words);
    return NULL;
}

/* TEST_SEED tries others. */
static void run_seeds(size_t threads) {
    const char *first = getenv("TEST_SEED");
    gpu_start(0);
    for (uint64_t i = 0; i < 2; i++) {
        seed = (first ? strtoul(first, NULL, 10) : 0) + i;
        shared = calloc(THREADS * STRIPE_WORDS, sizeof *shared);
        CHECK_OWNED(shared);
        run_in_threads(threads, work);
        free(shared);
    }
}

CASE(one_thread, "native") {
    run_seeds(1);
}

CASE(several_threads, "native sanitized UMSHIM_LOG=error") {
    run_seeds(THREADS);
}

CASE(with_every_launch_sending,
     "moving native UMSHIM_LOG=error UMSHIM_PREFETCH=always UMSHIM_RETAIN=0") {
    run_seeds(THREADS);
}

CASE(with_little_room, "migrating UMSHIM_LOG=error UMSHIM_LIMIT=44M") {
    run_seeds(THREADS);
}
