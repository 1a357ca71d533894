/* When CUDA starts, and whether it can be used. */
#pragma once

#include "shim/base/options.h"
#include "shim/driver/gpus.h"
#include "shim/process/start_rule.h"

typedef enum {
    SESSION_LOADING,   /* the shim's constructor has not run */
    SESSION_UNDECIDED, /* the start rule is applied at the next large allocation */
    SESSION_WAITING,   /* for the program's own cuInit */
    SESSION_RUNNING,
    SESSION_FAILED,
    SESSION_FORKED, /* the parent had started CUDA, so this process cannot use it */
} SessionState;

typedef struct {
    Gpus gpus;
    StartRule start_rule;
    ErrorText obstacle;  /* why it failed */
    bool started_early;  /* by the shim, rather than by the program */
    uint64_t started_at; /* in nanoseconds after the shim was loaded */
    CUdevice device;     /* set along with the shim's context */
} Session;

extern HIDDEN _Atomic SessionState session_state;
extern HIDDEN Session session;

static inline bool session_running(void) {
    return atomic_load_explicit(&session_state, memory_order_acquire) == SESSION_RUNNING;
}

void session_loaded(void);

/* Picks the kind of memory as CUDA starts. Returns its name, or null. */
typedef const char *KindChooser(const Gpus *gpus, ErrorText *why_not);

/* Applies the start rule, for a large allocation. */
void session_decide(KindChooser *choose);

/* The program's own cuInit has returned `result`. */
void session_follow(CUresult result, KindChooser *choose);

/* The shim's context, made at first need. Null if there is none to be had. */
CUcontext session_context(void);

void session_after_fork(void);
