/* Brackets driver calls that the shim makes for itself, so that the program cannot tell. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/guard.h"

typedef struct {
    Guard guard;
    int capture_mode;
    bool relaxed, pushed;
} DriverCall;

/* Makes `context` current, unless it is null, and keeps the calls from ruining any thread's graph
 * capture. Call driver_leave whatever the result; make no driver call unless it is success. */
CUresult driver_enter(DriverCall *call, CUcontext context);
void driver_leave(DriverCall *call);

/* From now on driver_enter fails with CUDA_ERROR_DEINITIALIZED: at exit the driver may crash
 * instead. */
void driver_close(void);
void driver_close_in_child(void);

/* Counts a call that took or released memory. `began` is from clock_now. */
void driver_count_call(const char *what, uint64_t began, size_t bytes);

/* For a call that cannot be done without: a failure that passes must not lose the program's data.
 */
#define PERSIST(call)                                                                              \
    ({                                                                                             \
        CUresult persisted = CUDA_SUCCESS;                                                         \
        for (int tries = 0; (persisted = (call)) && tries < 2; tries++)                            \
            continue;                                                                              \
        persisted;                                                                                 \
    })
