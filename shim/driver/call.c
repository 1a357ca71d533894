#include "shim/driver/call.h"

#include "cuda/driver.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"

#include <sched.h>

#define EXIT_PATIENCE (2 * SECOND)

static atomic_bool closed;
static atomic_uint callers;

CUresult driver_enter(DriverCall *call, CUcontext context) {
    *call = (DriverCall){.guard = guard_enter(), .capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    callers++;
    if (closed)
        return CUDA_ERROR_DEINITIALIZED;
    CUresult error = cu.exchange_capture_mode(&call->capture_mode);
    call->relaxed = !error;
    if (!error && context) {
        error = cu.context_push(context);
        call->pushed = !error;
    }
    return error;
}

void driver_leave(DriverCall *call) {
    CUcontext popped = NULL;
    if (call->pushed)
        cu.context_pop(&popped);
    if (call->relaxed)
        cu.exchange_capture_mode(&call->capture_mode);
    callers--;
    guard_leave(call->guard);
}

void driver_close(void) {
    if (atomic_exchange(&closed, true))
        return;
    for (uint64_t deadline = clock_now() + EXIT_PATIENCE; callers && clock_now() < deadline;)
        sched_yield();
}

void driver_close_in_child(void) {
    closed = true;
}

void driver_count_call(const char *what, uint64_t began, size_t bytes) {
    counter_add(COUNTER_DRIVER_CALLS, 1);
    counter_add(COUNTER_DRIVER_NANOSECONDS, clock_now() - began);
    if (trace_enabled())
        trace_span("driver", what, began, bytes);
}
