/* A test program is a list of cases. tests/run starts each in a process of its own under umrun,
 * once for each kind of memory, and requires that it print nothing to standard error. */
#pragma once

#include "shim/api/umshim.h"
#include "tests/harness/gpu.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    void (*run)(void);
    /* Words, and VARIABLE=value settings:
     *   standin   not on hardware          managed, migrating   only that kind
     *   moving    only those two           host, locked    only the others; all but managed
     *   once      only the first kind      entries         for each way of reaching the driver
     *   bare      also without the shim    nocuda          also in a process that never starts CUDA
     *   aborts    it ends with SIGABRT     driver=N        on that version of the stand-in
     *   native    not under an emulator    policies        with each UMSHIM_OPENACC
     *   helped    it fails alone: with auto and share
     *   sanitized also with all of the library under ThreadSanitizer */
    const char *how;
    const char *says; /* a pattern for the one line that it must print */
} Case;

#define CASE_SAYING(name, how, says)                                                               \
    static void name(void);                                                                        \
    __attribute__((section("cases"), used, aligned(8))) static const Case name##_case = {          \
        #name, name, how, says};                                                                   \
    static void name(void)

#define CASE(name, how) CASE_SAYING(name, how, "")

_Noreturn void skip(const char *why);

/* The enum umshim_memory that large allocations must have in this run. */
int expected_kind(void);

/* Checks the shim's answer, and the driver's too. */
void check_kind(const char *file, int line, const void *pointer, int kind);
#define CHECK_KIND(pointer, kind) check_kind(__FILE__, __LINE__, pointer, kind)
#define CHECK_OWNED(pointer) CHECK_KIND(pointer, expected_kind())
#define CHECK_NORMAL(pointer) CHECK_EQUAL(umshim_kind(pointer), UMSHIM_KIND_NONE)

/* A large allocation, checked to be the shim's, whose words count up from `seed`. */
unsigned *counting(size_t bytes, unsigned seed);
void fill(void *words, size_t bytes, unsigned seed);
bool counts_from(const void *words, size_t bytes, unsigned seed);

/* A kernel adds one to each word, and the host must see that. */
void check_kernel_reaches(void *words, size_t bytes);

/* Keeps a stream busy until it is opened. Anything that waits for it before then fails the test. */
typedef volatile unsigned *Gate;
Gate gate_close(CUstream stream);
void gate_open(Gate gate);

/* The stand-in's function of that name. */
#define STANDIN(name) ((__typeof__(standin_##name) *)gpu_unhooked("standin_" #name))

void run_in_threads(size_t count, void *(*function)(void *index));
void run_coroutine(void *stack, size_t bytes, void (*function)(void));
size_t resident_bytes(void);
