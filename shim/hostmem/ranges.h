/* Registers ordinary memory in place. A range stays until its thread ends, or the program itself
 * replaces its pages. */
#pragma once

#include "shim/base/spans.h"

/* Registers the private mappings in `span` that nobody has yet, within the limit. Returns the bytes
 * that it added. */
size_t ranges_cover(Span span);

/* For what the program is registering, which must succeed whatever the limit. */
bool ranges_cover_for_program(Span span);

/* Whether any of `span` is in a range, or in one that another thread is making again. */
bool ranges_underlie(Span span);

/* The calling thread is ending, so nothing uses its stack. */
void ranges_drop_stack(Span stack);

/* It only marks the ranges there, so it may be called anywhere. */
void ranges_note_replaced(Span span, const void *caller);

/* Makes a call of the program's that replaces the pages of `span`, or changes their protection. The
 * second look finds what another thread has registered meanwhile. */
#define REPLACING(span, call)                                                                      \
    ({                                                                                             \
        Span replaced = (span);                                                                    \
        ranges_note_replaced(replaced, CALLER());                                                  \
        __auto_type result = (call);                                                               \
        ranges_note_replaced(replaced, CALLER());                                                  \
        result;                                                                                    \
    })

/* Whether the limit or the driver has ever refused one. */
extern HIDDEN atomic_bool ranges_ever_failed;

/* Counts the times that memory which was covered has ceased to be. */
extern HIDDEN atomic_size_t ranges_losses;

/* Unregisters those, before a call that may use them. Another thread's copy may be waiting for a
 * kernel that waits for this thread, so unless it is `needed` this gives up after a second. */
void ranges_drop_stale(bool needed);

/* Bracket a call that gives the GPU work on ranges. Stale ones are dropped only between such calls.
 */
void ranges_begin_use(void);
void ranges_end_use(void);
