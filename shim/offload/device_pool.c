#include "shim/offload/device_pool.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/spans.h"
#include "shim/driver/call.h"
#include "shim/driver/events.h"
#include "shim/driver/fence.h"
#include "shim/hostmem/reach.h"
#include "shim/observe/counters.h"

#define MOST_IDLE 64
/* Other processes on the GPU cannot make this one give memory up, so keep little. */
#define SHARE_OF_GPU 16

typedef struct {
    Span span;
    CUcontext context;
} Lease;

static Lock lock = LOCK_OF(DEVICE_POOL);
static SpanSet leases;         /* in use and idle */
static Lease *idle[MOST_IDLE]; /* oldest first */
static atomic_size_t idle_count;
static size_t idle_bytes;
static _Atomic size_t most_bytes;

static Lease *remove_idle(size_t index) {
    Lease *lease = idle[index];
    idle_bytes -= span_size(lease->span);
    memmove(&idle[index], &idle[index + 1], (--idle_count - index) * sizeof(Lease *));
    return lease;
}

CUdeviceptr device_pool_take(size_t bytes) {
    CUcontext context = NULL;
    if (!bytes || cu.context_current(&context))
        return 0;
    lock_take(&lock);
    size_t best = MOST_IDLE;
    size_t best_size = bytes + bytes / 8 + KIB;
    for (size_t i = 0; i < idle_count; i++) {
        size_t size = span_size(idle[i]->span);
        if (idle[i]->context == context && size >= bytes && size <= best_size) {
            best = i;
            best_size = size;
        }
    }
    CUdeviceptr pointer = best < MOST_IDLE ? remove_idle(best)->span.start : 0;
    lock_release(&lock);
    counter_add(COUNTER_DEVICE_POOL_HITS, pointer != 0);
    return pointer;
}

void device_pool_note(CUdeviceptr pointer, size_t bytes) {
    CUcontext context = NULL;
    CUdevice device = 0;
    size_t total = 0;
    if (!most_bytes && !cu.context_device(&device) && !cu.device_memory(&total, device))
        most_bytes = total / SHARE_OF_GPU;
    if (bytes > most_bytes || cu.context_current(&context))
        return;
    lock_take(&lock);
    Span span = {pointer, pointer + bytes};
    Lease *lease = spans_find(&leases, span) ? NULL : spans_add(&leases, span, sizeof *lease);
    if (lease)
        lease->context = context;
    lock_release(&lock);
}

/* The driver's call waits for the GPU, so the lock is let go around it. */
static void free_oldest(void) {
    Lease *oldest = remove_idle(0);
    Lease lease = *oldest;
    spans_remove(&leases, oldest);
    lock_release(&lock);
    ASSERT_MAY_WAIT();
    DriverCall call;
    if (!driver_enter(&call, lease.context))
        cu.device_free(lease.span.start);
    driver_leave(&call);
    reach_forget_device_memory();
    lock_take(&lock);
}

static Lease *lease_at(CUdeviceptr pointer) {
    Lease *lease = spans_find(&leases, (Span){pointer, pointer + 1});
    return lease && lease->span.start == pointer ? lease : NULL;
}

bool device_pool_keep(CUdeviceptr pointer) {
    if (!most_bytes)
        return false;
    lock_take(&lock);
    Lease *lease = lease_at(pointer);
    lock_release(&lock);
    if (!lease)
        return false;

    /* cuMemFree would have waited for the kernels that still use it. */
    bool unused = fence_wait_for_context(lease->context);
    lock_take(&lock);
    if (unused) {
        while (idle_count == MOST_IDLE || idle_bytes + span_size(lease->span) > most_bytes)
            free_oldest();
        idle[idle_count++] = lease;
        idle_bytes += span_size(lease->span);
    } else {
        spans_remove(&leases, lease);
    }
    lock_release(&lock);
    return unused;
}

bool device_pool_drain(void) {
    if (LIKELY(!idle_count) || guard_depth)
        return false;
    lock_take(&lock);
    while (idle_count)
        free_oldest();
    lock_release(&lock);
    return true;
}

ON_EVENT(context_gone, (CUcontext context)) {
    lock_take(&lock);
    for (size_t i = idle_count; i-- > 0;)
        if (idle[i]->context == context)
            remove_idle(i);
    FOR_EACH_SPAN (Lease, each, &leases, ALL_ADDRESSES)
        if (each->context == context)
            spans_remove(&leases, each);
    lock_release(&lock);
}
