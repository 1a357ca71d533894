/* Whether the program brings allocation functions of its own that the shim must not bypass. */
#pragma once

#include <stdbool.h>

/* True if new and delete are the C++ library's, or the next allocator's. */
bool replacements_operators_are_standard(void);

/* In a process that started with no C++ library, each plugin is bound to the operators of its own
 * scope, which the shim's would come before. So the first call of this hides those. */
void replacements_before_open(void);
