#include "shim/heap/visit.h"

#include "cuda/driver.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"

#include <sched.h>

#define EXIT_PATIENCE (2 * SECOND)

static atomic_bool closed;
static atomic_uint visitors;

CUresult visit_begin(Visit *visit, CUcontext context) {
    *visit = (Visit){.guard = guard_enter(), .capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    visitors++;
    if (closed)
        return CUDA_ERROR_DEINITIALIZED;
    CUresult error = cu.exchange_capture_mode(&visit->capture_mode);
    visit->relaxed = !error;
    if (!error && context) {
        error = cu.context_push(context);
        visit->pushed = !error;
    }
    return error;
}

void visit_end(Visit *visit) {
    CUcontext popped = NULL;
    if (visit->pushed)
        cu.context_pop(&popped);
    if (visit->relaxed)
        cu.exchange_capture_mode(&visit->capture_mode);
    visitors--;
    guard_leave(visit->guard);
}

void visit_close(void) {
    if (atomic_exchange(&closed, true))
        return;
    for (uint64_t deadline = clock_now() + EXIT_PATIENCE; visitors && clock_now() < deadline;)
        sched_yield();
}

void visit_after_fork(void) {
    closed = true;
}

void visit_count(const char *what, uint64_t began, size_t bytes) {
    counter_add(COUNTER_DRIVER_CALLS, 1);
    counter_add(COUNTER_DRIVER_NANOSECONDS, clock_now() - began);
    if (trace_enabled())
        trace_span("driver", what, began, bytes);
}
