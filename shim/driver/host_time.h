/* A clock that stands still while the program copies or waits for the GPU. It tells how much time
 * the CPU can have had for work of its own. With several threads in such calls it may run back. */
#pragma once

#include "shim/base/common.h"

uint64_t host_time_now(void);

/* At the end of such a call. `began` is from clock_now. */
void host_time_leave_out(uint64_t began);
