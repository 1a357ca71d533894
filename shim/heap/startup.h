/* When CUDA starts, and whether it can be used. */
#pragma once

#include "shim/base/options.h"
#include "shim/base/program.h"
#include "shim/heap/plan.h"

typedef enum {
    STARTUP_LOADING,   /* the shim's constructor has not run */
    STARTUP_UNDECIDED, /* the start rule is applied at the next large allocation */
    STARTUP_WAITING,   /* for the program's own cuInit */
    STARTUP_RUNNING,
    STARTUP_FAILED,
    STARTUP_FORKED, /* the parent had started CUDA, so this process cannot use it */
} StartupState;

typedef struct {
    Plan plan;
    Verdict verdict;
    Obstacle obstacle;   /* why it failed */
    bool started_early;  /* by the shim, rather than by the program */
    uint64_t started_at; /* in nanoseconds after the shim was loaded */
    CUdevice device;     /* these two are set along with the shim's context */
    size_t gpu_memory;
} Startup;

extern HIDDEN _Atomic StartupState startup_state;
extern HIDDEN Startup startup;

static inline bool startup_running(void) {
    return atomic_load_explicit(&startup_state, memory_order_acquire) == STARTUP_RUNNING;
}

void startup_loaded(void);

/* Applies the start rule, for a large allocation. */
void startup_decide(void);

/* The program's own cuInit has returned `result`. */
void startup_follow(CUresult result);

/* Says why the GPU cannot be used, once. */
void startup_fail(const Obstacle *obstacle);

/* The shim's context, made at first need. Null if there is none to be had. */
CUcontext startup_context(void);

void startup_after_fork(void);
