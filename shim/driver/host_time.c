#include "shim/driver/host_time.h"

static _Atomic uint64_t left_out;

uint64_t host_time_now(void) {
    return clock_now() - RELAXED_LOAD(&left_out);
}

void host_time_leave_out(uint64_t began) {
    atomic_fetch_add_explicit(&left_out, clock_now() - began, memory_order_relaxed);
}
