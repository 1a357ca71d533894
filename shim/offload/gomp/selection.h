/* Picks the entries of a clause list that are not for the runtime: data that is used in place, the
 * structs that hold it, and pointers whose host value is right on both sides. */
#pragma once

#include "shim/offload/gomp/clause.h"
#include "shim/offload/share.h"

/* Sets one of `in_place` for each entry; the construct's `maps` reads them meanwhile. Ends the
 * attachments that are detached. Returns whether it picked any. */
bool selection_make(const Construct *construct, const Clauses *clauses, bool *in_place);
