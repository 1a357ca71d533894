/* Whether the program brings allocation functions of its own that the shim must not bypass. */
#pragma once

#include <stdbool.h>

/* True if new and delete are the C++ library's, or the next allocator's. */
bool replacements_operators_are_standard(void);
