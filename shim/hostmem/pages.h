/* Keeps the meaning of calls that would take pages from under a registration. */
#pragma once

#include "shim/base/spans.h"

/* madvise. */
int pages_advise(void *address, size_t bytes, int advice);
