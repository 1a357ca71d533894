/* Registers ordinary memory in place. A range stays until its thread ends, or the program itself
 * replaces its pages. */
#pragma once

#include "shim/base/spans.h"

/* Registers the private mappings in `span` that nobody has yet, within the limit. Returns the bytes
 * that it added. */
size_t ranges_cover(Span span);

/* For what the program is registering, which must succeed whatever the limit. */
bool ranges_cover_for_program(Span span);

/* The calling thread is ending, so nothing uses its stack. */
void ranges_drop_stack(Span stack);

void ranges_note_replaced(Span span, bool read_only);

/* Makes a call of the program's that replaces the pages of `span`, or with `read_only` makes them
 * writable. The second look finds what another thread has registered meanwhile. */
#define REPLACING(span, read_only, call) REPLACING_AS(__COUNTER__, span, read_only, call)
#define REPLACING_AS(id, ...) REPLACING_NAMED(id, __VA_ARGS__)
#define REPLACING_NAMED(id, span, read_only, call)                                                 \
    ({                                                                                             \
        Span pages##id = (span);                                                                   \
        ranges_note_replaced(pages##id, read_only);                                                \
        __auto_type result##id = (call);                                                           \
        ranges_note_replaced(pages##id, read_only);                                                \
        result##id;                                                                                \
    })

/* Whether the limit or the driver has ever refused one. */
extern HIDDEN atomic_bool ranges_ever_failed;

/* Counts the times that memory which was covered has ceased to be. */
extern HIDDEN atomic_size_t ranges_losses;

/* Unregisters what has been replaced where no driver call could be made. */
void ranges_drop_stale(void);

/* Bracket a call that gives the GPU work on ranges. Stale ones are dropped only between such calls.
 */
void ranges_begin_use(void);
void ranges_end_use(void);
