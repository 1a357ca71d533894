/* Reference counts for the mappings that the runtime was not told of, because the heap is shared.
 * Programs map data only where a query says that it is absent, so queries answer as they would
 * without the shim. */
#pragma once

#include "shim/offload/runtime.h"

/* Each returns whether that was its first reference, or its last. */
bool presence_enter(const Site *site, Span span);
bool presence_leave(const Site *site, Span span, bool finalize);

/* Whether a mapping holds all of `span`. */
bool presence_holds(const Site *site, Span span);

/* The runtime has shut a device down, and lost its own mappings. */
void presence_forget_device(CUdevice device);
