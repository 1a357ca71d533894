#include "shim/hostmem/kernel_use.h"

#include "shim/base/log.h"
#include "shim/driver/fence.h"

#include <unistd.h>

#define PATIENCE SECOND
#define POLL_MICROSECONDS 20

atomic_bool kernels_use_host, kernels_may_await_host;

bool kernel_use_may_wait_for(CUstream stream) {
    static _Thread_local CUstream waited_in_vain;
    if (!kernels_may_await_host)
        return true;
    uint64_t deadline = waited_in_vain == stream ? 0 : clock_now() + PATIENCE;
    bool idle = false;
    while (!(idle = fence_stream_idle(stream)) && clock_now() < deadline)
        usleep(POLL_MICROSECONDS);
    waited_in_vain = idle ? NULL : stream;
    if (!idle)
        LOG_ONCE(LOG_WARN, "an async upload read its source without waiting for a long kernel; if "
                           "that kernel writes the source, wait for it first");
    return idle;
}

void kernel_use_wait_for_all(void) {
    if (!kernels_may_await_host || !fence_can_poll() ||
        fence_await(fence_stamp(), clock_now() + PATIENCE) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        fence_wait();
}
