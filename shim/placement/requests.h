/* What the program itself asks for, which comes before the policy. */
#pragma once

#include "shim/placement/moves.h"

/* A prefetch or an advice, whose target may be CU_DEVICE_CPU. Each returns whether the driver's
 * call is still to be made: on the shim's other kinds it would fail. `stream` is never null. */
bool requests_prefetch(Span span, CUdevice device, CUstream stream);
bool requests_advise(Span span, int advice, CUdevice device);
bool requests_discard(Span span, CUstream stream);

/* It has registered the span, which must now stay on the host. */
void requests_register(Span span);

/* The shim has had the CPU go through the span for it. */
void requests_note_cpu_use(Span span);

/* The whole of a prefetch, for a span in one allocation. */
CUresult requests_move(Destination *destination, const Allocation *allocation, Span span,
                       CUdevice to);

/* The allocations in `span` have been given one of MARKS_THAT_PIN. Fails if a part is on the GPU,
 * and that stays busy; `needed` is as in a Move. */
CUresult requests_pin(Span span, bool needed);
