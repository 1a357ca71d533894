/* Registers large static arrays that are copied again and again, for the link's full speed. */
#pragma once

#include "shim/base/spans.h"

/* Before a copy between `span`, which is not the shim's, and the GPU. */
void static_copies_note(Span span);
