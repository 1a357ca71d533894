/* Whether the program's queued GPU work is done. Releasing or moving memory does not wait for it,
 * so whoever does either asks here first. A fence is an event in each of the program's contexts. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Names this moment, without a driver call. */
uint64_t fence_stamp(void);

/* From CUDA 12.5. Older drivers cannot tell whether a context is idle without waiting for it. */
bool fence_can_poll(void);

/* Whether all the work that was queued before `stamp` is done. Waits only if it cannot poll. */
bool fence_passed(uint64_t stamp);

/* Polls until then, but no later than `deadline`, after which it gives CUDA_ERROR_NOT_READY. Gives
 * CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED at once during a capture. */
CUresult fence_await(uint64_t stamp, uint64_t deadline);

/* Waits for all queued work, during a capture too. Fails only if the driver does. */
bool fence_wait(void);

/* The same for one context, for a call of the program's. Fails during a capture. */
bool fence_wait_for_context(CUcontext context);

/* Waits for one stream without disturbing other captures. */
CUresult fence_wait_for_stream(CUstream stream);

/* Whether the stream has finished, or failed. */
bool fence_stream_idle(CUstream stream);
