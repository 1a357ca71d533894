/* A submission is a call of the program's that may give the GPU work on memory that moves. Such
 * memory can be remapped only while the GPU is idle, so whoever does that pauses submissions. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* Waits for the end of a pause. These nest. */
void submission_begin(void);
void submission_end(void);

/* For a host callback, which a pause may be waiting for. */
void submission_begin_at_once(void);

bool submission_is_mine(void);
bool submissions_in_progress(void);

/* Whether the GPU is known, without asking the driver, to have no work on such memory. */
bool submissions_all_done(void);

/* Holds new ones back until all earlier work is done, and then until submissions_resume. Fails as
 * fence_await does, with nothing held back. During a capture the only way to wait has no deadline,
 * so it is taken only if the pause is `needed`. For one thread only. */
CUresult submissions_pause(uint64_t deadline, bool needed);
void submissions_resume(void);

/* Counts the program's waits for the GPU, after each of which the CPU may use the results. */
extern HIDDEN _Atomic uint32_t submission_waits;

static inline void submission_note_wait(void) {
    RELAXED_STORE(&submission_waits, RELAXED_LOAD(&submission_waits) + 1);
}
