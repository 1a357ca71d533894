#include "tests/harness/generator.h"

#include "tests/harness/random.h"

#define ARRAYS 6
#define STEPS 250
#define DEEPEST 3
#define THRESHOLD (64 * KIB)

typedef struct {
    unsigned *words;
    unsigned *host, *device; /* what the two copies should hold; the same if they are shared */
    int count;
    Section mapped;
    int dynamic, structured; /* references */
    int queue;               /* that has work on it, or NO_QUEUE */
    bool host_busy;          /* that work uses the host's copy */
} Array;

static const Constructs *constructs;
static bool is_shared;
static uint64_t seed, state;
static Array arrays[ARRAYS];
static int step_number, depth;

static int below(int bound) {
    return (int)(random_next(&state) % (unsigned)bound);
}

static bool is_mapped(const Array *array) {
    return array->dynamic + array->structured > 0;
}

static void settle(Array *array) {
    if (array->queue != NO_QUEUE)
        constructs->wait(array->queue);
    array->queue = NO_QUEUE;
    array->host_busy = false;
}

/* An array's work is on one queue at a time. */
static int choose_queue(Array *array, bool uses_host) {
    if (below(2)) {
        settle(array);
        return NO_QUEUE;
    }
    if (array->queue == NO_QUEUE)
        array->queue = below(GENERATOR_QUEUES);
    array->host_busy |= uses_host || is_shared;
    return array->queue;
}

static Section part_of(Section whole) {
    if (below(2))
        return whole;
    int start = below(whole.count);
    return (Section){whole.words + start, 1 + below(whole.count - start)};
}

static Section all_of(const Array *array) {
    return is_mapped(array) ? array->mapped : (Section){array->words, array->count};
}

static void model_copy(const Array *array, Section section, bool to_device) {
    ptrdiff_t start = section.words - array->words;
    memmove((to_device ? array->device : array->host) + start,
            (to_device ? array->host : array->device) + start,
            (size_t)section.count * sizeof(unsigned));
}

static void model_kernel(const Array *array, Section section, unsigned value) {
    for (int i = 0; i < section.count; i++)
        generator_step(array->device[section.words - array->words + i], value);
}

static void check(Array *array) {
    if (array->host_busy)
        settle(array);
    for (int i = 0; i < array->count; i++)
        if (array->words[i] != array->host[i])
            fail_at(__FILE__, __LINE__, "seed %zu, step %d: word %d of %d is %u, not %u",
                    (size_t)seed, step_number, i, array->count, array->words[i], array->host[i]);
}

/* The first two are large enough to move. */
static void allocate(Array *array) {
    size_t bytes = array < arrays + 2 ? random_size(&state, 22, 23) : random_size(&state, 12, 20);
    int count = (int)(bytes / sizeof(unsigned));
    *array = (Array){malloc(bytes), malloc(bytes), .count = count, .queue = NO_QUEUE};
    array->device = is_shared ? array->host : malloc(bytes);
    CHECK(array->words && array->host && array->device);
    CHECK_KIND(array->words, bytes >= THRESHOLD || is_shared ? expected_kind() : UMSHIM_KIND_NONE);
    fill(array->words, bytes, (unsigned)step_number);
    fill(array->host, bytes, (unsigned)step_number);
}

static void release(Array *array) {
    settle(array);
    check(array);
    free(array->words);
    free(array->host);
    if (!is_shared)
        free(array->device);
}

static void reallocate(Array *array) {
    if (is_mapped(array))
        return;
    release(array);
    allocate(array);
}

static void write_on_host(Array *array) {
    if (array->host_busy)
        settle(array);
    Section section = part_of((Section){array->words, array->count});
    unsigned value = (unsigned)random_next(&state);
    size_t bytes = (size_t)section.count * sizeof value;
    fill(section.words, bytes, value);
    fill(array->host + (section.words - array->words), bytes, value);
}

static void model_enter(Array *array, int *references) {
    if (!is_mapped(array)) {
        array->mapped = part_of(all_of(array));
        model_copy(array, array->mapped, true);
    }
    ++*references;
}

static void model_leave(Array *array, int *references, bool copies) {
    --*references;
    if (!is_mapped(array) && copies)
        model_copy(array, array->mapped, false);
}

static void enter(Array *array) {
    bool is_first = !is_mapped(array);
    bool copies = below(3);
    model_enter(array, &array->dynamic);
    int queue = choose_queue(array, true);
    constructs->enter(array->mapped, copies, queue);
    if (is_first && !copies)
        constructs->update(array->mapped, true, queue);
}

static void leave(Array *array) {
    bool copies = below(3);
    if (!array->dynamic)
        return;
    model_leave(array, &array->dynamic, copies);
    constructs->leave(array->mapped, copies, choose_queue(array, true));
}

static void update(Array *array) {
    if (!is_mapped(array))
        return;
    Section section = part_of(array->mapped);
    bool to_device = below(2);
    model_copy(array, section, to_device);
    constructs->update(section, to_device, choose_queue(array, true));
}

static void run_kernel(Array *array, Section section) {
    bool mapped = is_mapped(array);
    KernelClause clause = (KernelClause)below(mapped ? 3 : 2);
    unsigned value = (unsigned)random_next(&state);
    if (!mapped)
        model_copy(array, section, true);
    model_kernel(array, section, value);
    if (!mapped && clause == WITH_COPY)
        model_copy(array, section, false);
    /* A mapping that an async kernel makes lasts for as long as that does. */
    if (!mapped)
        settle(array);
    constructs->kernel(section, clause, value, mapped ? choose_queue(array, false) : NO_QUEUE);
}

static void kernel(Array *array) {
    run_kernel(array, part_of(all_of(array)));
}

/* Enough of them send a large array to the GPU. */
static void repeat_copies(Array *array) {
    if (!is_mapped(array))
        return;
    settle(array);
    bool to_device = below(2);
    model_copy(array, array->mapped, to_device);
    for (int round = 0; round < 60; round++)
        constructs->update(array->mapped, to_device, NO_QUEUE);
}

static void kernel_through_holder(Array *array) {
    if (!is_mapped(array))
        return;
    static Section in_static_data;
    Section on_stack;
    Section *on_heap = malloc(below(2) ? sizeof(Section) : THRESHOLD);
    Section *holders[] = {&in_static_data, &on_stack, on_heap};
    Section *holder = holders[below(3)];
    unsigned value = (unsigned)random_next(&state);
    settle(array);
    *holder = array->mapped;
    model_kernel(array, array->mapped, value);
    constructs->kernel_through(holder, value);
    CHECK(holder->words == array->mapped.words);
    free(on_heap);
}

static void ask_presence(Array *array) {
    settle(array);
    CHECK_EQUAL(constructs->is_present(all_of(array)), is_mapped(array));
}

static void take_step(void);

static void take_some_steps(void) {
    for (int count = below(8); count > 0; count--)
        take_step();
    for (int i = 0; i < ARRAYS; i++)
        if (arrays[i].structured)
            settle(&arrays[i]);
}

static void region(Array *array) {
    if (depth == DEEPEST)
        return;
    bool copies_out = below(2);
    settle(array);
    model_enter(array, &array->structured);
    depth++;
    constructs->region(array->mapped, copies_out, take_some_steps);
    depth--;
    model_leave(array, &array->structured, copies_out);
}

static void take_step(void) {
    static void (*const steps[])(Array * array) = {enter,         leave,
                                                   leave,         update,
                                                   update,        kernel,
                                                   kernel,        region,
                                                   ask_presence,  write_on_host,
                                                   repeat_copies, reallocate,
                                                   check,         kernel_through_holder};
    step_number++;
    Array *array = &arrays[below(ARRAYS)];
    steps[below(COUNT_OF(steps))](array);
}

void generator_run(const Constructs *model, bool shared) {
    const char *given = getenv("TEST_SEED");
    constructs = model;
    is_shared = shared;
    state = seed = given ? strtoull(given, NULL, 10) : 1;
    for (int i = 0; i < ARRAYS; i++)
        allocate(&arrays[i]);
    while (step_number < STEPS)
        take_step();
    for (Array *array = arrays; array < arrays + ARRAYS; array++) {
        while (array->dynamic)
            leave(array);
        release(array);
    }
}
