/* A forked child does not inherit the driver's blocks, so it is given a copy of what lives in them.
 * All of these need every heap lock. */
#pragma once

#include "shim/base/common.h"

/* Before the fork. False if there is room for the copy neither in memory nor on disk. */
bool snapshot_take(void);

/* In the parent. */
void snapshot_discard(void);

/* In the child: puts the copy in place, as ordinary memory. */
bool snapshot_install(void);
