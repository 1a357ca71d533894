/* Registers the main thread's stack, and those of threads that launch, from their frames upwards.
 */
#pragma once

#include "shim/base/spans.h"

/* What is registered of the calling thread's. */
extern HIDDEN _Thread_local Span stack_ranges_own;

/* Covers the calling thread's from `frame`, and the main thread's from the lowest address noted. */
void stack_ranges_cover(uintptr_t frame, size_t (*cover)(Span span));

/* A kernel is given this address, which may be in the main thread's. */
void stack_ranges_note(uintptr_t address);
