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

/* What is known of a copy. */
typedef struct {
    Route named;   /* what the call itself says; ROUTE_AS_CALLED if it takes no host memory */
    bool placed;   /* placement has just brought the residency table up to date for it */
    bool recorded; /* it goes into a graph, which must come out the same wherever the pages are */
} Direction;

/* Cuts `*bytes` to what takes one route. */
Route direction_route(Direction direction, uintptr_t to, uintptr_t from, size_t *bytes);

/* Names the sides of a shaped copy, by where they begin. Returns whether that changed it. */
bool direction_name_sides(CUDA_MEMCPY3D *copy, bool recorded);

/* Whether `address` is to be hinted as the host's. `other` is the other side, or 0 for an array. */
bool direction_is_host(uintptr_t address, uintptr_t other);
