/* The program's contexts that may have work on host memory, and their ends. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Work that may use host memory is about to be queued on `stream`. Returns the stream's context. */
CUcontext contexts_note(CUstream stream);

bool contexts_any(void);

/* Or -1. */
CUdevice contexts_device_of(CUcontext context);

/* Calls `call` with each context current, until one fails. `event` is the context's own, and null
 * until `call` sets it. No context is destroyed under the call. One that is being destroyed is
 * waited for if the call `blocks`, and otherwise gives CUDA_ERROR_NOT_READY. */
CUresult contexts_each(CUresult (*call)(CUcontext context, CUevent *event), bool blocks);

/* The program's calls that may end a context. Each makes the call, and then tells of the end. */
CUresult contexts_destroy(CUresult (*original)(CUcontext context), CUcontext context);
CUresult contexts_detach(CUresult (*original)(CUcontext context), CUcontext context);
CUresult contexts_destroy_green(CUresult (*original)(void *green), void *green);
CUresult contexts_reset_primary(CUresult (*original)(CUdevice device), CUdevice device);
CUresult contexts_release_primary(CUresult (*original)(CUdevice device), CUdevice device);

void contexts_note_retain(CUdevice device);
