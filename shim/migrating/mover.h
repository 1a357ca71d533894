/* The thread that moves pieces, once the GPU is idle. That may never come, since a kernel may be
 * waiting for the very thread that asks. So every move may be given up, and none is needed for the
 * program to be right: kernels reach what is at home, and the CPU can borrow what is away. */
#pragma once

#include "shim/migrating/extent.h"

/* How long moves wait for queued work, in all, until the GPU has been seen idle again. */
#define MOVER_PATIENCE SECOND

void mover_loop(void);

void mover_adopt(Extent *extent);
CUresult mover_destroy(Extent *extent);

CUresult mover_move(Move *move);

/* The pager's errand, for a touch at the start of `move.span`. It waits for queued work if
 * `move.worth` is set, and brings the span home unless that is empty. */
CUresult mover_answer_touch(Errand *errand);
