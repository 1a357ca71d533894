#include "shim/placement/moves.h"

#include "cuda/driver.h"
#include "shim/blocks/residency.h"
#include "shim/driver/call.h"
#include "shim/driver/capture.h"
#include "shim/driver/session.h"
#include "shim/driver/submission.h"
#include "shim/kinds/operations.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"
#include "shim/placement/live_stack.h"

/* The driver takes memory in calls that the shim does not see, such as for a kernel's code. */
#define MOST_LEFT_FREE (512 * MIB)
#define SHARE_LEFT_FREE 32

/* Prefetched since the program last waited, so the driver may still count it as free. */
static _Atomic size_t queued;
static _Atomic uint32_t queued_after;

static size_t queued_bytes(void) {
    uint32_t waits = RELAXED_LOAD(&submission_waits);
    if (atomic_exchange(&queued_after, waits) != waits)
        queued = 0;
    return queued;
}

static CUresult enter(DriverCall *call) {
    CUcontext current = NULL;
    cu.context_current(&current);
    return driver_enter(call, current ? NULL : session_context());
}

static CUstream stream_of(Destination *destination) {
    if (!destination->stream)
        destination->stream = destination->find_stream(destination);
    return destination->stream;
}

bool moves_prepare(Destination *destination) {
    if (guard_depth || (capture_any() && capture_holds(stream_of(destination))))
        return false;
    live_stack_keep_own();
    if (destination->device_known)
        return true;
    DriverCall call;
    destination->device_known =
        !enter(&call) &&
        !(cu.stream_device ? cu.stream_device(destination->stream, &destination->device)
                           : cu.context_device(&destination->device));
    driver_leave(&call);
    return destination->device_known;
}

static size_t ask_free_bytes(Destination *destination) {
    size_t available = 0;
    size_t total = 0;
    CUdevice current = CU_DEVICE_CPU;
    stream_of(destination); /* An offload runtime makes its context current for that. */
    DriverCall call;
    if (!enter(&call) && !cu.context_device(&current) && current == destination->device)
        cu.memory_info(&available, &total);
    else if (!cu.device_memory(&total, destination->device))
        available = total;
    driver_leave(&call);
    available -= size_min(available, queued_bytes());
    return available - size_min(available, size_min(total / SHARE_LEFT_FREE, MOST_LEFT_FREE));
}

size_t moves_room(Destination *destination) {
    /* "auto" and "none" exceed every size. */
    size_t limit = destination->most ? destination->most : option(OPTION_LIMIT);
    size_t allowed = limit - size_min(limit, residency_bytes_on(destination->device));
    if (allowed >= GRANULE && !destination->room_known) {
        destination->free_bytes = ask_free_bytes(destination);
        destination->room_known = true;
    }
    return align_down(size_min(allowed, destination->free_bytes), GRANULE);
}

CUresult moves_make(Destination *destination, MemoryKind kind, Move *move) {
    uint64_t began = trace_enabled() ? clock_now() : 0;
    bool to_gpu = move->to != CU_DEVICE_CPU;
    move->stream = stream_of(destination);
    DriverCall call;
    CUresult error = enter(&call);
    if (!error)
        error = operations_of(kind)->move(move);
    driver_leave(&call);
    if (!move->moved)
        return error;
    if (to_gpu && kind_is(kind, DEMAND_PAGED))
        queued = queued_bytes() + move->moved;
    if (to_gpu)
        destination->free_bytes -= size_min(destination->free_bytes, move->moved);
    else
        destination->free_bytes += move->moved;
    counter_add(COUNTER_PREFETCHES, 1);
    counter_add(COUNTER_PREFETCHED_BYTES, move->moved);
    if (trace_enabled())
        trace_span("prefetch", to_gpu ? "to the GPU" : "to the host", began, move->moved);
    return error;
}

void moves_steer(Destination *destination, MemoryKind kind, Span span, bool home) {
    DriverCall call;
    if (!enter(&call))
        operations_of(kind)->steer(span, destination->device, home);
    driver_leave(&call);
}
