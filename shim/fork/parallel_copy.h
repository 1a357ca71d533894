/* Runs one function on several CPUs, from a fork handler. */
#pragma once

#include "shim/base/common.h"

/* Calls `work` on this thread and on up to `helpers` others, and waits for all. Those are bare
 * kernel threads that share this one's thread-local data, because pthread_create needs locks that
 * other fork handlers hold by now. So `work` may do little but compute and copy. */
void parallel_copy_run(int (*work)(void *data), void *data, unsigned helpers);
