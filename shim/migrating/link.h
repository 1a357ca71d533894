/* The pager's copies, on a stream of its own in the shim's context. They run beside the program's
 * kernels, and wait for none. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/common.h"

/* What link_read and link_write take at a time. */
#define LINK_UNIT (64 * KIB)

/* In the shim's context, before the pager starts. */
CUresult link_open(void);

/* These are queued, and done when link_finish has returned. */
CUresult link_copy(uintptr_t to, uintptr_t from, size_t bytes);
CUresult link_write(uintptr_t to, const char *contents);

/* Writes only the bytes that differ from `before`, since a kernel may be writing the others. */
CUresult link_write_changes(uintptr_t to, const char *contents, const char *before);

/* Fails only after a GPU fault. */
CUresult link_finish(void);

/* Follows what is queued, and waits. */
CUresult link_read(char *contents, uintptr_t from);
