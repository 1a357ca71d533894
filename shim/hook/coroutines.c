/* Switches between stacks. */
#include "shim/base/next.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/placement/live_stack.h"

/* jump_entry.S jumps to what this returns. */
__typeof__(swapcontext) *route_swapcontext(ucontext_t *from, const ucontext_t *to);

static void note_switch(const ucontext_t *to) {
    next_resolve();
    driver_stack_has_coroutines = true;
#ifdef __x86_64__
    uintptr_t stack_pointer = (uintptr_t)to->uc_mcontext.gregs[REG_RSP];
#else
    uintptr_t stack_pointer = to->uc_mcontext.sp;
#endif
    live_stack_keep(stack_pointer - 1);
}

__typeof__(swapcontext) *route_swapcontext(ucontext_t *from, const ucontext_t *to) {
    (void)from;
    note_switch(to);
    return next.swapcontext;
}

EXPORT int setcontext(const ucontext_t *to) {
    note_switch(to);
    return next.setcontext(to);
}
