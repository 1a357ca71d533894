/* Reads text files such as those in /proc without allocating, so fork's handlers can use it. */
#pragma once

#include "shim/base/common.h"

/* Calls `visit` for each line until it returns false. Returns whether the file could be opened. */
bool lines_each(const char *path, bool (*visit)(char *line, void *data), void *data);

/* The number after `label` at the start of a line, or `otherwise`. "" takes the first line. */
size_t lines_number(const char *path, const char *label, size_t otherwise);
