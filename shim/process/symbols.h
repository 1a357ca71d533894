/* Changes a loaded library's dynamic symbols, and so what later look-ups find there. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* `change` may replace the address of each symbol; null hides it. Returns false if the table cannot
 * be written. */
bool symbols_change(const struct link_map *library,
                    void *(*change)(const char *name, void *address));
