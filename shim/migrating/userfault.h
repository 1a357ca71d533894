/* Linux's userfaultfd. A trap is an empty mapping under it: whoever touches one, in a system call
 * too, sleeps until a thread of the shim's has put something there. */
#pragma once

#include "shim/base/options.h"
#include "shim/base/spans.h"

/* Says what would allow it, if this process may not have one. */
bool userfault_available(ErrorText *why_not);

bool userfault_open(void);

/* The address of the next fault. Someone must be calling this for userfault_set_trap to return. */
uintptr_t userfault_next(pid_t *thread);

/* A new trap, or null. */
char *userfault_make_trap(size_t bytes);

/* Replaces what is mapped at `span` in one step. */
bool userfault_set_trap(Span span);

/* Puts a copy of `contents` in a trap, and wakes those who wait for it. */
bool userfault_fill(Span span, const void *contents);

/* Moves the pages of one trap into another, so that no write is lost. Fails, changing nothing, if
 * a device or a system call has one pinned, and so may yet write it. */
bool userfault_take(Span span, char *to);

void userfault_empty(Span span);
void userfault_wake(Span span);
