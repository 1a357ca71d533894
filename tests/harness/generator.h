/* Seeded random sequences of offload constructs, checked against a model of the two copies. A run
 * without the shim shows that the model is the runtime's own behaviour. */
#pragma once

#include "tests/harness/cases.h"

#define GENERATOR_QUEUES 3
#define NO_QUEUE (-1)

typedef struct {
    unsigned *words;
    int count;
} Section;

typedef enum { WITH_COPY, WITH_COPY_IN, WITH_PRESENT } KernelClause;

/* One programming model's constructs. Each kernel does generator_step to every word. */
typedef struct {
    void (*enter)(Section section, bool copies, int queue);
    void (*leave)(Section section, bool copies, int queue);
    void (*update)(Section section, bool to_device, int queue);
    void (*kernel)(Section section, KernelClause clause, unsigned value, int queue);
    /* Maps the holder, attaches its words, which are present, and runs a kernel through it. */
    void (*kernel_through)(Section *holder, unsigned value);
    void (*region)(Section section, bool copies_out, void (*body)(void));
    void (*wait)(int queue);
    bool (*is_present)(Section section);
} Constructs;

#define generator_step(word, value) ((word) = 3 * (word) + (value))

/* TEST_SEED gives other sequences. */
void generator_run(const Constructs *model, bool shared);
