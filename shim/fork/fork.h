/* The heap's part in fork. */
#pragma once

#include "shim/blocks/block.h"

/* Register these before any other handler: prepare must run last, and child first. */
void fork_prepare(void);
void fork_parent(void);
void fork_child(void);

/* Whether this thread's last fork found no room for the child's copy. That child exits at once. */
bool fork_was_refused(void);

/* Has the kernel itself copy a mapping of the shim's into children, so that it is there from their
 * first instruction. Fails for a driver-owned block. */
bool fork_inherit(Block *block);
