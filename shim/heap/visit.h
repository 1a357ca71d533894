/* Brackets driver calls that the shim makes for itself, so that the program cannot tell. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/guard.h"

typedef struct {
    Guard guard;
    int capture_mode;
    bool relaxed, pushed;
} Visit;

/* Makes `context` current, unless it is null, and keeps the calls from ruining any thread's graph
 * capture. Call visit_end whatever the result; make no driver call unless it is success. */
CUresult visit_begin(Visit *visit, CUcontext context);
void visit_end(Visit *visit);

/* From now on visits fail with CUDA_ERROR_DEINITIALIZED: at exit the driver may crash instead. */
void visit_close(void);
void visit_after_fork(void);

/* Counts a call that took or released memory. `began` is from clock_now. */
void visit_count(const char *what, uint64_t began, size_t bytes);
