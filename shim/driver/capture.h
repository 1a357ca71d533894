/* The program's graph captures. While one lasts, asking about a whole context would ruin it. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Bracket the program's call that begins a capture. `stream` is never null. */
void capture_will_begin(void);
CUresult capture_began(CUstream stream, CUresult result);

/* After a call that may have ended the capture that began on `stream`. */
void capture_check_end(CUstream stream);

/* `stream` has been destroyed. */
void capture_forget(CUstream stream);

bool capture_any(void);

/* Whether `stream` is being captured, so that nothing may be added to it or wait for it. */
bool capture_holds(CUstream stream);

/* No capture begins between these two, so nothing between them may block. Holding off fails if one
 * has begun. */
bool capture_try_hold_off(void);
void capture_allow(void);
