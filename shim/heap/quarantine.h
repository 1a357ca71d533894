/* Keeps freed allocations from reuse while async offload regions run. Without the shim those
 * regions work on a copy, so the program may free the original at once. */
#pragma once

#include "shim/base/common.h"

typedef struct Ticket Ticket;

extern HIDDEN atomic_bool quarantine_active;

/* Stands for queued work until it is closed. Null if memory is short. */
Ticket *quarantine_open(void);
void quarantine_close(Ticket *ticket);

/* Calls `release`, here or on another thread, once the tickets that are open now are closed. */
void quarantine_hold(void *start, size_t bytes, void (*release)(void *start));
