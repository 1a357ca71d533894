/* The parts of blocks that the program has protected. /proc may be out of reach when fork needs to
 * know. Both need the block list's lock. */
#pragma once

#include "shim/base/spans.h"

typedef struct {
    Span span;
    int protection;
} Protection;

/* Fails if there is no room for the note. */
bool protections_note(Span span, int protection);

/* Those that are not readable and writable. They do not overlap. */
const Protection *protections_all(size_t *count);
