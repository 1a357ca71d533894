/* The program's queued GPU work. Releasing memory in the shim's context does not wait for it. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Work that may use host memory is about to be queued in the current context. */
void work_note(void);

/* Names this moment, without a driver call. */
uint64_t work_stamp(void);

/* Whether all the work that was queued before `stamp` is done. From CUDA 12.5 on this does not
 * wait; older drivers have no other way to tell. */
bool work_passed(uint64_t stamp);
bool work_can_poll(void);

/* Waits for all queued work. Fails during a graph capture. */
bool work_wait(void);

/* The same for one context. */
bool work_wait_for_context(CUcontext context);

/* While a stream is captured, or a context is being destroyed, contexts must be left alone. */
void work_pause(void);
void work_resume(void);

/* Whether `stream` is being captured, so that nothing may be added to it or wait for it. */
bool work_is_captured(CUstream stream);

/* Waits for one stream without disturbing other captures. */
CUresult work_wait_for_stream(CUstream stream);

/* Whether the stream has finished, or failed. */
bool work_stream_idle(CUstream stream);

/* `context` is gone. Call while paused. */
void work_forget(CUcontext context);

void work_after_fork(void);
