/* Random sequences of OpenACC's constructs and routines. */
#include "tests/harness/generator.h"
#include "tests/offload/offload.h"

#include <openacc.h>

static int async_of(int queue) {
    return queue == NO_QUEUE ? acc_async_sync : queue;
}

static size_t bytes_of(Section section) {
    return (size_t)section.count * sizeof *section.words;
}

static void enter(Section section, bool copies, int queue) {
    unsigned *words = section.words;
    if (!copies) {
        acc_create_async(words, bytes_of(section), async_of(queue));
        return;
    }
#pragma acc enter data copyin(words [0:section.count]) async(async_of(queue))
}

static void leave(Section section, bool copies, int queue) {
    unsigned *words = section.words;
    if (!copies) {
        acc_delete_async(words, bytes_of(section), async_of(queue));
        return;
    }
#pragma acc exit data copyout(words [0:section.count]) async(async_of(queue))
}

static void update(Section section, bool to_device, int queue) {
    unsigned *words = section.words;
    if (to_device) {
        acc_update_device_async(words, bytes_of(section), async_of(queue));
        return;
    }
#pragma acc update self(words [0:section.count]) async(async_of(queue))
}

#define KERNEL(directive)                                                                          \
    _Pragma(#directive) for (int i = 0; i < count; i++) generator_step(words[i], value)

static void kernel(Section section, KernelClause clause, unsigned value, int queue) {
    unsigned *words = section.words;
    int count = section.count;
    queue = async_of(queue); // NOLINT(clang-analyzer-deadcode.DeadStores): the directives read it
    if (clause == WITH_COPY) {
        KERNEL(acc parallel loop copy(words [0:count]) async(queue));
    }
    if (clause == WITH_COPY_IN) {
        KERNEL(acc parallel loop copyin(words [0:count]) async(queue));
    }
    if (clause == WITH_PRESENT) {
        KERNEL(acc parallel loop present(words [0:count]) async(queue));
    }
}

static void kernel_through(Section *holder, unsigned value) {
    int count = holder->count;
#pragma acc enter data copyin(holder [0:1])
#pragma acc enter data attach(holder->words)
#pragma acc parallel loop present(holder [0:1])
    for (int i = 0; i < count; i++)
        generator_step(holder->words[i], value);
    acc_detach((void **)&holder->words);
#pragma acc exit data copyout(holder [0:1])
}

static void region(Section section, bool copies_out, void (*body)(void)) {
    unsigned *words = section.words;
    (void)words;
    if (copies_out) {
#pragma acc data copy(words [0:section.count])
        body();
        return;
    }
#pragma acc data copyin(words [0:section.count])
    body();
}

static bool is_present(Section section) {
    return acc_is_present(section.words, bytes_of(section));
}

CASE(random_sequences_give_what_they_give_alone, "policies bare") {
    generator_run(
        &(Constructs){enter, leave, update, kernel, kernel_through, region, acc_wait, is_present},
        sharing());
}
