/* Sends to the GPU what is copied to or from it again and again. The copies are still made, but
 * from device to device. What kernels name is left to their policy. */
#pragma once

#include "shim/placement/moves.h"

/* Below this a copy takes about as long from either side. */
#define COPIED_LEAST_BYTES MIB

/* Before a copy between `span` and device memory. Returns whether the residency table is right for
 * `span`, and has a part of it on the destination's GPU. */
bool copied_place(Destination *destination, Span span);
