/* The stand-in libcuda.so.1. Where the real driver's behaviour is unknown it does what is worst for
 * the shim, and where that is undefined it aborts. */
#pragma once

#include "shim/base/spans.h"
#include "tests/standin/standin.h"

typedef struct CUctx_st {
    CUdevice device;
    bool alive;
    int retains;
    const void *reader; /* a thread that is reading the program's memory under its lock */
    CUstream legacy, markers;
} Context;

PRINTF_LIKE(1) _Noreturn void misuse(const char *format, ...);

/* The value of STANDIN_<name>. */
size_t setting(const char *name, size_t otherwise);

void note_in_log(const char *what, int detail);
void count(const char *name, size_t amount);

/* Counts bytes that go from one place to another, if that is over the link. */
void count_transfer(CUdevice from, CUdevice to, size_t bytes);

/* For the tests in which the shim goes by the clock. */
void take_time(size_t microseconds);

extern CUresult sticky_error;

/* One lock covers every call. */
void lock(void);
void unlock(void);

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;

CUresult enter(const char *name, Needs needs, const void *caller);
void leave(const CUresult *unused);

#define ENTER(needs)                                                                               \
    __attribute__((cleanup(leave))) CUresult entry_error = enter(__func__, needs, CALLER());       \
    if (entry_error)                                                                               \
    return entry_error

/* Defines an exported call. */
#define API(name, parameters)                                                                      \
    EXPORT CUresult name parameters;                                                               \
    CUresult name parameters

#define ALIAS(name, existing) EXPORT __typeof__(existing) name __attribute__((alias(#existing)))

/* Defines a call and its per-thread twin. The body gets the default stream that applies. */
#define UNPARENTHESIZE(...) __VA_ARGS__
#define STREAM_API(...) STREAM_API_NEEDING(NEEDS_CONTEXT, __VA_ARGS__)
#define STREAM_API_NEEDING(needs, name, suffix, parameters, arguments)                             \
    static CUresult name##_body(UNPARENTHESIZE parameters, CUstream default_stream);               \
    API(name, parameters) {                                                                        \
        ENTER(needs);                                                                              \
        return name##_body(UNPARENTHESIZE arguments, CU_STREAM_LEGACY);                            \
    }                                                                                              \
    API(name##suffix, parameters) {                                                                \
        ENTER(needs);                                                                              \
        return name##_body(UNPARENTHESIZE arguments, CU_STREAM_PER_THREAD);                        \
    }                                                                                              \
    static CUresult name##_body(UNPARENTHESIZE parameters, CUstream default_stream)

/* For calls that libomptarget makes on threads that have no context. */
#define NEEDS_FOR(stream)                                                                          \
    ((uintptr_t)(stream) > (uintptr_t)CU_STREAM_PER_THREAD && !current_context() ? NEEDS_INIT      \
                                                                                 : NEEDS_CONTEXT)

Context *current_context(void);
int device_count(void);
bool device_has(const char *mask_name, CUdevice device);

/* Copies from the program's memory, which may fault. The real driver then holds only the lock of
 * the current context, so calls on that wait, and calls on other contexts go on. */
void read_program(void *to, const void *from, size_t bytes);
void wait_for_reader(const Context *context);

/* Allocates large blocks, as the real driver does under its lock and on its threads. */
void allocate_like_the_driver(void);

/* Runs program code on a thread of the driver's, with the lock released. */
void run_on_driver_thread(void (*function)(void *data), void *data);
