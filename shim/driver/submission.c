#include "shim/driver/submission.h"

#include "shim/driver/fence.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAUSED (1U << 31)
#define POLL_MICROSECONDS 20

_Atomic uint32_t submission_waits;

static _Atomic uint32_t state; /* the threads that are in one, and PAUSED */
static _Atomic uint64_t begun, done;
static _Thread_local unsigned depth;

void submission_begin(void) {
    if (depth++)
        return;
    uint32_t seen = RELAXED_LOAD(&state) & ~PAUSED;
    while (UNLIKELY(!atomic_compare_exchange_weak(&state, &seen, seen + 1))) {
        if (seen & PAUSED) {
            int saved_errno = errno;
            syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, NULL);
            errno = saved_errno;
        }
        seen &= ~PAUSED;
    }
    begun++;
}

void submission_begin_at_once(void) {
    if (!depth++)
        state++;
}

void submission_end(void) {
    if (!--depth)
        state--;
}

bool submission_is_mine(void) {
    return depth > 0;
}

bool submissions_in_progress(void) {
    return state & ~PAUSED;
}

bool submissions_all_done(void) {
    return !submissions_in_progress() && begun == done;
}

CUresult submissions_pause(uint64_t deadline, bool needed) {
    state |= PAUSED;
    bool drained = false;
    while (!(drained = !submissions_in_progress()) && clock_now() < deadline)
        usleep(POLL_MICROSECONDS);
    CUresult error = drained ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    if (!error && begun != done)
        error = fence_await(fence_stamp(), deadline);
    if (needed && error == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && fence_wait())
        error = CUDA_SUCCESS;
    if (error)
        submissions_resume();
    else
        done = begun;
    return error;
}

void submissions_resume(void) {
    state &= ~PAUSED;
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX);
}
