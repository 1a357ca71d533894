/* Marks a thread as being inside the driver, where the heap must not call the driver again. */
#pragma once

#include "shim/base/common.h"

/* Nonzero inside a guard, and for the whole life of a thread that the driver started. */
extern HIDDEN _Thread_local unsigned guard_depth;

typedef struct {
    int saved_errno;
    int saved_cancel_state;
} Guard;

/* Also keeps errno and holds off cancellation: malloc and free are not cancellation points. */
Guard guard_enter(void);
void guard_leave(Guard guard);
