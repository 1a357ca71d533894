/* Moves the pieces of an extent. These run on the mover, with submissions paused. It remaps them
 * for the GPUs, and has the pager do the CPU's side. */
#pragma once

#include "shim/migrating/extent.h"

/* Whether pieces_send would send any. */
bool pieces_can_send(Extent *extent, const Move *move);

/* Each takes the pieces that `move->span` overlaps, and adds to `move->moved`. */
CUresult pieces_send(Extent *extent, Move *move);
CUresult pieces_bring_home(Extent *extent, Move *move);
