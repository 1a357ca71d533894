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

/* The driver uploads from its own frames, as when it sets up the heap of a kernel's malloc. If they
 * are registered it does not wait for that, and the GPU gets garbage. So this makes a call below
 * the registered part. */
#define BELOW_REGISTERED_STACK(call)                                                               \
    ({                                                                                             \
        uintptr_t frame = (uintptr_t)__builtin_frame_address(0);                                   \
        char gap[span_holds(stack_ranges_own, frame) ? frame - stack_ranges_own.start + 1 : 1];    \
        __auto_type outcome = (call);                                                              \
        __asm__ volatile("" : : "r"(gap));                                                         \
        outcome;                                                                                   \
    })
