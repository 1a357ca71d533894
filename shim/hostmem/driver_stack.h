/* The driver uploads from its own frames, as when it sets up the heap of a kernel's malloc. If the
 * GPU can see them it does not wait for that, and the GPU gets garbage. So these calls are made on
 * stack that only the CPU sees. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* The thread has left its stack for a coroutine's, which may be a part of that stack. */
extern HIDDEN _Thread_local bool driver_stack_has_coroutines;

/* Where such stack ends. Null if the caller's will do. */
char *driver_stack_top(void);

/* The arguments are integers or pointers, and are followed by NO_MORE_WORDS. */
CUresult driver_stack_call(char *top, void (*function)(void), ...);
#define NO_MORE_WORDS 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L

#define ON_DRIVER_STACK(function, arguments)                                                       \
    ({                                                                                             \
        char *top = driver_stack_top();                                                            \
        top ? driver_stack_call(top, (void (*)(void))(function), UNPARENTHESIZE arguments,         \
                                NO_MORE_WORDS)                                                     \
            : (function)(UNPARENTHESIZE arguments);                                                \
    })
