/* The limits on how much host memory the heap may take and keep. */
#pragma once

#include "shim/base/common.h"

/* The most bytes that may be unswappable, and that may be kept idle. */
size_t budget_pin_limit(void);
size_t budget_retain(void);

/* How many more bytes the first allows. Demand-paged memory counts once it has been used. */
size_t budget_room(void);

/* Counts the bytes, unless they are `limited` and there is no room for them. */
bool budget_charge(size_t bytes, bool limited);
void budget_refund(size_t bytes);
