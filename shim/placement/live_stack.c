#include "shim/placement/live_stack.h"

#include "shim/base/guard.h"
#include "shim/blocks/allocation.h"
#include "shim/driver/session.h"
#include "shim/kinds/operations.h"

void live_stack_keep_in(Block *block, uintptr_t address) {
    Allocation stack;
    if (!kind_is(block->kind, SHIM_PAGED) || !session_running() || guard_depth ||
        !allocation_find(address, &stack))
        return;
    allocation_mark(&stack, MARK_HOST_LOCKED);
    operations_of(block->kind)->move(&(Move){allocation_span(&stack), CU_DEVICE_CPU});
}
