/* What the shim tells the driver about managed memory, apart from the prefetches before work. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

/* These three are in kinds/operations.h. */
void hints_steer(Span span, CUdevice device, bool home);
void hints_keep_home(Span span);
void hints_fetch(Span span);

/* Before the heap hands out managed memory: takes back the advice of allocations since freed. */
void hints_forget_freed(void);

/* Tells the driver that the data is dead, so that the CPU's next touch does not fetch it. Returns
 * whether the driver has taken that up. */
bool hints_discard(Span span);
