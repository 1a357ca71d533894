/* Windows: ordinary host memory that the shim has registered in place for a kernel. */
#pragma once

#include "shim/base/spans.h"

typedef enum {
    WINDOW_LASTING, /* its pages cannot go away without the shim hearing of it */
    WINDOW_STATIC,  /* the same, in an object that dlclose may unload */
    WINDOW_IN_USE,  /* it serves just the launch that the lock's holder is making */
    WINDOW_SPENT,   /* it goes when its work is done, and is checked before any other use */
    WINDOW_REFUSED, /* not registered, and not to be tried again */
} WindowState;

void host_ranges_lock(void);
void host_ranges_unlock(void);

/* These need the lock. */

/* The first part of `span` that is still to be registered for a launch; in static data, of all that
 * was opened with it. */
Span host_ranges_gap(Span span);

/* Registers whatever part of `span` is not registered yet. Returns the bytes that it added. */
size_t host_ranges_open(Span span, WindowState state, bool read_only);

/* Whether any window is in use. */
bool host_ranges_in_use(void);

/* Ends the launch that the in-use windows served. Returns a number for it. */
uint64_t host_ranges_spend(void);

/* These take the lock, and cost one load while there is no window. */

/* Closes the windows of a launch that the caller knows to be done. */
void host_ranges_close_finished(uint64_t launch);

/* Closes the spent windows whose work is done. Does not wait. */
void host_ranges_sweep(void);

/* The memory is going away, or has gone, so no kernel can be using it. */
void host_ranges_expire(Span span);
void host_ranges_expire_unloaded(void);

/* Closes the windows that overlap `span`, after waiting for the GPU. */
void host_ranges_close(Span span);

/* How many of the first bytes of `span` are all in one window, or all in none; `inside` says which.
 */
size_t host_ranges_run(Span span, bool *inside);

/* Whether a registered window overlaps `span`. */
bool host_ranges_touch(Span span);

/* Whether lasting windows hold all of `span`. */
bool host_ranges_cover(Span span);

/* Bracket a copy. Other threads wait for it before they open or close a window, but not without
 * bound; an opening changes the count. */
size_t host_ranges_begin_copy(void);
size_t host_ranges_openings(void);
void host_ranges_end_copy(void);

/* Repeats a statement until no window has opened during it. */
#define UNTIL_NO_WINDOW_OPENS                                                                      \
    for (size_t seen = SIZE_MAX, now = 0; (now = host_ranges_openings()) != seen; seen = now)
