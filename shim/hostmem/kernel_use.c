#include "shim/hostmem/kernel_use.h"

#include "shim/driver/fence.h"

#include <sched.h>

atomic_bool kernels_use_host, kernels_may_await_host;

static uint64_t deadline(void) {
    return clock_now() + (kernels_may_await_host ? 1 : 60) * SECOND;
}

bool kernel_use_wait_for(CUstream stream) {
    static _Thread_local CUstream waited_in_vain;
    uint64_t end = waited_in_vain == stream ? 0 : deadline();
    bool idle = false;
    while (!(idle = fence_stream_idle(stream)) && clock_now() < end)
        sched_yield();
    waited_in_vain = idle ? NULL : stream;
    return idle;
}

void kernel_use_wait_for_all(void) {
    if (!fence_can_poll() ||
        fence_await(fence_stamp(), deadline()) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        fence_wait();
}
