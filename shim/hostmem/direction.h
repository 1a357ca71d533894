/* Which side a copy should take demand-paged memory for. The driver has the GPU use it unless the
 * call names it as the host's, and the pages then move to whichever does. So the shim names the
 * side on which they are. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef enum {
    ROUTE_AS_CALLED,
    ROUTE_BY_GPU, /* no side is named */
    ROUTE_UPLOAD,
    ROUTE_DOWNLOAD,
    ROUTE_BY_CPU,
} Route;

/* Cuts `*bytes` to what takes one route. `placed` says that placement has just brought the
 * residency table up to date for this copy. */
Route direction_route(uintptr_t to, uintptr_t from, size_t *bytes, bool placed);

/* The same for a shaped copy, whose sides it names. It goes by where they begin. */
void direction_name_sides(CUDA_MEMCPY3D *copy);

/* Looks for pointers to the heap at the start of what may be an upload. */
void direction_note_source(Span source);
