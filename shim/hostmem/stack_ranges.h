/* Registers the main thread's stack, and those of threads that launch, from their frames upwards.
 */
#pragma once

#include "shim/base/spans.h"

/* What is registered of the calling thread's. */
extern HIDDEN _Thread_local Span stack_ranges_own;

/* Notes `frame`, and covers the calling thread's and the main one's from the lowest address noted.
 */
void stack_ranges_cover(uintptr_t frame, size_t (*cover)(Span span));

/* A kernel is given this address, which may be in the calling thread's or the main one's. */
void stack_ranges_note(uintptr_t address);
