/* The dynamic loader holds its lock while a library's constructors run, and one of those may be
 * waiting for the very thread that would load the driver. */
#pragma once

#include <stdbool.h>

/* The calling thread is entering dlopen. */
void loader_lock_note_open(void);

/* False if another thread has held the lock for a while. Calls must not overlap. */
bool loader_lock_obtainable(void);
