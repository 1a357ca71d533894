/* Registers the main thread's stack, and those of threads that launch, from their frames upwards.
 */
#pragma once

#include "shim/base/spans.h"

/* Where the registered part of the calling thread's own begins, if `frame` is in that; or 0. */
uintptr_t stack_ranges_floor_of(uintptr_t frame);

/* Notes `frame`, and covers the calling thread's and the main one's from the lowest address noted.
 */
void stack_ranges_cover(uintptr_t frame, size_t (*cover)(Span span));

/* A kernel is given this address, which may be in the calling thread's or the main one's. */
void stack_ranges_note(uintptr_t address);
