/* Where the windows are, for the madvise hook. Other allocators call that under their own locks,
 * and from host callbacks, so it may neither wait nor allocate. */
#pragma once

#include "shim/base/spans.h"

typedef struct Footprint Footprint;

/* These two need the windows' lock. Adding fails when there are too many. */
Footprint *footprints_add(Span span, bool lasting);
void footprints_remove(Footprint *footprint);

/* The program means to drop the pages of `span`. Returns false if a lasting window needs them;
 * otherwise marks the windows there as dropped. */
bool footprints_allow_drop(Span span);

/* Whether the pages are still those that were registered. Slow. */
bool footprints_intact(const Footprint *footprint);
