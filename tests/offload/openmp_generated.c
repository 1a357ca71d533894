/* Random sequences of OpenMP's constructs. A queue is a chain of dependences. */
#include "tests/harness/generator.h"
#include "tests/offload/offload.h"

#include <omp.h>

static char queues[GENERATOR_QUEUES];

#define PRAGMA(...) _Pragma(#__VA_ARGS__)

/* The directive, deferred if there is a queue, and the statement that it applies to. */
#define DIRECTIVE(statement, ...)                                                                  \
    do {                                                                                           \
        unsigned *words = section.words;                                                           \
        int count = section.count;                                                                 \
        (void)words, (void)count, (void)queues;                                                    \
        if (queue == NO_QUEUE) {                                                                   \
            PRAGMA(omp target __VA_ARGS__) statement;                                              \
            break;                                                                                 \
        }                                                                                          \
        PRAGMA(omp target __VA_ARGS__ nowait depend(inout : queues[queue])) statement;             \
    } while (0)

#define LOOP                                                                                       \
    for (int i = 0; i < count; i++)                                                                \
    generator_step(words[i], value)

static void enter(Section section, bool copies, int queue) {
    if (copies)
        DIRECTIVE(, enter data map(to : words [0:count]));
    if (!copies)
        DIRECTIVE(, enter data map(alloc : words [0:count]));
}

static void leave(Section section, bool copies, int queue) {
    if (copies)
        DIRECTIVE(, exit data map(from : words [0:count]));
    if (!copies)
        DIRECTIVE(, exit data map(release : words [0:count]));
}

static void update(Section section, bool to_device, int queue) {
    if (to_device)
        DIRECTIVE(, update to(words [0:count]));
    if (!to_device)
        DIRECTIVE(, update from(words [0:count]));
}

static void kernel(Section section, KernelClause clause, unsigned value, int queue) {
    if (clause == WITH_COPY)
        DIRECTIVE(LOOP, teams distribute parallel for map(words [0:count]));
    if (clause == WITH_COPY_IN)
        DIRECTIVE(LOOP, teams distribute parallel for map(to : words [0:count]));
    if (clause == WITH_PRESENT)
        DIRECTIVE(LOOP, teams distribute parallel for);
}

static void kernel_through(Section *holder, unsigned value) {
    int count = holder->count;
#pragma omp target enter data map(to : holder [0:1])
#pragma omp target enter data map(to : holder->words [0:count])
#pragma omp target teams distribute parallel for
    for (int i = 0; i < count; i++)
        generator_step(holder->words[i], value);
#pragma omp target exit data map(release : holder->words [0:count])
#pragma omp target exit data map(from : holder [0:1])
}

static void region(Section section, bool copies_out, void (*body)(void)) {
    unsigned *words = section.words;
    (void)words;
    if (copies_out) {
#pragma omp target data map(words [0:section.count])
        body();
        return;
    }
#pragma omp target data map(to : words [0:section.count])
    body();
}

static void wait_for(int queue) {
    (void)queue;
#pragma omp taskwait depend(inout : queues[queue])
}

static bool is_present(Section section) {
    return omp_target_is_present(section.words, omp_get_default_device());
}

CASE(random_sequences_give_what_they_give_alone, "policies bare") {
#pragma omp parallel num_threads(2)
#pragma omp single
    generator_run(
        &(Constructs){enter, leave, update, kernel, kernel_through, region, wait_for, is_present},
        sharing());
}
