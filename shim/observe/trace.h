/* The timeline of UMSHIM_TRACE, in Chrome's trace format. */
#pragma once

#include "shim/base/options.h"

static inline bool trace_enabled(void) {
    return UNLIKELY(option(OPTION_TRACE) != OUTPUT_OFF);
}

/* Creates the file, so that a run without events has one too. */
void trace_open(void);

/* Something that began at `began` (from clock_now) and ends now. */
void trace_span(const char *category, const char *name, uint64_t began, size_t bytes);

/* A new value of one line of a graph. */
void trace_level(const char *graph, const char *line, size_t bytes);

/* The child gets a file of its own at its first event. */
void trace_after_fork(void);
