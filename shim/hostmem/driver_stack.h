/* The driver uploads from its own frames, as when it sets up the heap of a kernel's malloc. If the
 * GPU can see them it does not wait for that, and the GPU gets garbage. So these calls are made on
 * stack that only the CPU sees. */
#pragma once

#include "shim/blocks/block_map.h"
#include "shim/hostmem/stack_ranges.h"
#include "shim/hostmem/table.h"

/* Calls `function` on the thread's spare stack. Its arguments are integers or pointers, and are
 * followed by NO_MORE_WORDS. */
CUresult driver_stack_call_aside(void (*function)(void), ...);
#define NO_MORE_WORDS 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L

static inline bool driver_stack_is_exposed(void) {
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return span_holds(stack_ranges_own, frame) || block_map_find(frame) ||
           table_touches((Span){frame, frame + 1});
}

#define ON_DRIVER_STACK(function, arguments)                                                       \
    (driver_stack_is_exposed() ? driver_stack_call_aside((void (*)(void))(function),               \
                                                         UNPARENTHESIZE arguments, NO_MORE_WORDS)  \
                               : (function)(UNPARENTHESIZE arguments))
