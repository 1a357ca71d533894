/* Decides, from what has happened to a granule, whether it is held at home.
 *
 * A stay on the GPU pays if kernels used the data enough to make up for moving it there and back.
 * After two stays in a row that did not, the granule is held at home, for twice as long each time.
 * Kernels that read their data many times over gain far more than its size suggests, so the clock
 * has the last word: if the program ran clearly faster with the moves, they go on. */
#pragma once

#include "shim/blocks/residency.h"

/* Adds launches' work. `round_trip` is the work that makes up for both moves; it is 0 unless the
 * CPU has used the granule since it was sent. */
void history_update(History *history, uint64_t work, uint64_t round_trip, uint64_t now);

/* It is about to be sent. */
void history_start_stay(History *history, uint64_t now);

/* For a granule that came home together with `bytes` in all. */
uint64_t history_round_trip(size_t bytes);

/* The least time that kernels lose by doing that work over the link. */
uint64_t history_link_time(uint64_t work);
