/* The program's own registrations. None of them takes memory out of the kernels' reach. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

/* Each gives what the driver's call, `original`, would give without the shim. */
CUresult registrations_add(CUresult (*original)(void *, size_t, unsigned), Span span,
                           unsigned flags);
CUresult registrations_remove(CUresult (*original)(void *), uintptr_t start);
