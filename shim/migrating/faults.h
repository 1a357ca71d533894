/* Answers the CPU's touches of pieces that are away.
 *
 * A touch first waits for the work that was queued before it. Then it gets a loan, or, once the CPU
 * has borrowed enough to show that it wants the whole piece, that comes home. A touch from a host
 * callback or from inside a submission would be waiting for itself, and gets its loan at once. */
#pragma once

#include "cuda/abi.h"

/* Starts the threads, the first time. In the shim's context. */
CUresult faults_start(void);
