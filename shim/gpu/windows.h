/* Windows: ordinary host memory that the shim has registered in place for a kernel. */
#pragma once

#include "shim/base/spans.h"

typedef enum {
    WINDOW_LASTING, /* its pages cannot go away without the shim hearing of it */
    WINDOW_STATIC,  /* the same, in an object that dlclose may unload */
    WINDOW_IN_USE,  /* it serves just the launch that the lock's holder is making */
    WINDOW_SPENT,   /* it may be stale: nothing new may use it, and it goes when its work is done */
    WINDOW_REFUSED, /* not registered, and not to be tried again */
} WindowState;

typedef struct {
    Span span;
    Span opened_with; /* the program's own registrations may split that into several windows */
    WindowState state;
    uint64_t stamp;  /* when it was spent */
    uint64_t launch; /* the one launch that it served, or 0 */
} Window;

extern HIDDEN atomic_size_t window_count;

void windows_lock(void);
void windows_unlock(void);

/* These need the lock. */

/* The first part of `span` that is still to be registered; in static data, of all that was opened
 * with it. Spent windows there are closed first, with a wait. */
Span windows_gap(Span span);

/* Registers whatever part of `span` is not registered yet. Returns the bytes that it added. */
size_t windows_open(Span span, WindowState state, bool read_only);

/* Ends the launch that the in-use windows served. Returns a number for it. */
uint64_t windows_spend(void);

/* These take the lock, and cost one load while there is no window. */

/* Closes the windows of a launch that the caller knows to be done. */
void windows_close_finished(uint64_t launch);

/* Closes the spent windows whose work is done. Does not wait. */
void windows_sweep(void);

/* The memory at `span` is going away, or has gone. */
void windows_expire(Span span);
void windows_expire_unloaded(void);

/* Closes the windows that overlap `span`, after waiting for the GPU. */
void windows_close(Span span);

/* How many of the first bytes of `span` are all in one window, or all in none; `inside` says which.
 * Spent windows there are closed first. */
size_t windows_run(Span span, bool *inside);

/* Whether a registered window overlaps `span`. Makes no driver call. */
bool windows_touch(Span span);
