#include "shim/driver/fence.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/driver/call.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/driver/events.h"
#include "shim/driver/token.h"
#include "shim/observe/counters.h"

#include <unistd.h>

/* An event in an idle context completes within about 10 us. */
#define IDLE_ANSWER (100 * MICROSECOND)
#define POLL_MICROSECONDS 50

static Lock lock = LOCK_OF(FENCE); /* for the contexts' events */
static _Atomic uint64_t begun, passed;
static _Atomic uint64_t recorded; /* the fence that the events stand for, until it passes */

uint64_t fence_stamp(void) {
    return begun;
}

bool fence_can_poll(void) {
    return cu.context_record != NULL;
}

static CUresult record(CUcontext context, CUevent *event) {
    CUresult error = *event ? CUDA_SUCCESS : cu.event_create(event, CU_EVENT_DISABLE_TIMING);
    return error ? error : cu.context_record(context, *event);
}

static CUresult query(CUcontext context, CUevent *event) {
    (void)context;
    return *event ? cu.event_query(*event) : CUDA_SUCCESS;
}

static CUresult advance(uint64_t stamp) {
    CUresult error = CUDA_SUCCESS;
    while (!error && passed <= stamp) {
        if (!recorded) {
            uint64_t number = ++begun;
            error = contexts_each(record, false);
            recorded = error ? 0 : number;
        } else if (!(error = contexts_each(query, false))) {
            peak_raise(&passed, atomic_exchange(&recorded, 0));
        }
    }
    return error;
}

static CUresult poll_once(uint64_t stamp) {
    if (passed > stamp || !contexts_any())
        return CUDA_SUCCESS;
    if (!capture_try_hold_off())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUresult error = CUDA_ERROR_NOT_READY;
    if (lock_try(&lock)) {
        error = advance(stamp);
        lock_release(&lock);
    }
    capture_allow();
    return error;
}

CUresult fence_await(uint64_t stamp, uint64_t deadline) {
    ASSERT_MAY_WAIT();
    uint64_t spin_until = clock_now() + (recorded ? 0 : IDLE_ANSWER);
    CUresult error = CUDA_SUCCESS;
    for (uint64_t now = 0; (error = poll_once(stamp)) == CUDA_ERROR_NOT_READY &&
                           (now = clock_now()) < size_max(deadline, spin_until);)
        if (now > spin_until)
            usleep(POLL_MICROSECONDS);
    return error;
}

static CUresult wait_by_token(CUcontext context, CUevent *event) {
    (void)context, (void)event;
    void *token = NULL;
    CUresult error = token_register(&token, 0);
    return error ? error : token_unregister(token);
}

bool fence_wait(void) {
    ASSERT_MAY_WAIT();
    if (!contexts_any() || (fence_can_poll() && !fence_await(fence_stamp(), UINT64_MAX)))
        return true;
    uint64_t number = ++begun;
    if (contexts_each(wait_by_token, true))
        return false;
    peak_raise(&passed, number);
    return true;
}

bool fence_passed(uint64_t stamp) {
    /* There is no work yet, and another thread may still be loading the driver. */
    if (!contexts_any())
        return true;
    return fence_can_poll() ? !fence_await(stamp, 0) : passed > stamp || fence_wait();
}

bool fence_wait_for_context(CUcontext context) {
    ASSERT_MAY_WAIT();
    DriverCall call;
    bool done = !driver_enter(&call, context) && !capture_any() && !cu.context_synchronize();
    driver_leave(&call);
    return done;
}

/* Not between driver_enter and driver_leave: this serves a call of the program, and must work for
 * as long as that does. */
static CUresult call_on_stream(CUresult (*call)(CUstream stream), CUstream stream) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool relaxed = cu.exchange_capture_mode(&mode) == CUDA_SUCCESS;
    CUresult error = call(stream);
    if (relaxed)
        cu.exchange_capture_mode(&mode);
    return error;
}

CUresult fence_wait_for_stream(CUstream stream) {
    ASSERT_MAY_WAIT();
    return call_on_stream(cu.stream_synchronize, stream);
}

bool fence_stream_idle(CUstream stream) {
    return call_on_stream(cu.stream_query, stream) != CUDA_ERROR_NOT_READY;
}

ON_EVENT(forked, (void)) {
    lock = (Lock)LOCK_OF(FENCE);
}
