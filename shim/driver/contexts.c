#include "shim/driver/contexts.h"

#include "cuda/context.h"
#include "cuda/devices.h"
#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/driver/call.h"
#include "shim/driver/events.h"

#include <unistd.h>

#define MOST_CONTEXTS 256
#define RETRY_MICROSECONDS 20

typedef struct {
    _Atomic(CUcontext) context; /* null in a free slot */
    CUevent event;
    unsigned users[2]; /* calls of the shim's that are in it: brief ones, and those that block */
    unsigned closers;  /* calls of the program's that may destroy it */
} Slot;

static Lock lock = LOCK_OF(CONTEXTS);
static Slot slots[MOST_CONTEXTS];
static atomic_size_t slots_used;
static atomic_bool untracked; /* a context found no slot, so no fence can be trusted */
static atomic_int retains[MOST_DEVICES];

static Slot *slot_of(CUcontext context) {
    for (Slot *slot = slots, *end = slots + slots_used; slot < end; slot++)
        if (RELAXED_LOAD(&slot->context) == context)
            return slot;
    return NULL;
}

static void add(CUcontext context) {
    lock_take(&lock);
    if (!slot_of(context)) {
        Slot *slot = slot_of(NULL);
        if (!slot && slots_used < MOST_CONTEXTS)
            slot = &slots[slots_used++];
        if (slot)
            slot->context = context;
        else
            untracked = true;
    }
    lock_release(&lock);
}

CUcontext contexts_note(CUstream stream) {
    CUcontext context = NULL;
    CUresult error = stream > CU_STREAM_PER_THREAD ? cu.stream_context(stream, &context)
                                                   : cu.context_current(&context);
    if (!error && context && UNLIKELY(!slot_of(context)))
        add(context);
    return context;
}

CUdevice contexts_device_of(CUcontext context) {
    CUdevice device = -1;
    DriverCall call;
    if (!driver_enter(&call, context))
        cu.context_device(&device);
    driver_leave(&call);
    return device;
}

bool contexts_any(void) {
    return slots_used > 0;
}

static void sleep_unlocked(void) {
    lock_release(&lock);
    usleep(RETRY_MICROSECONDS);
    lock_take(&lock);
}

static CUresult call_in(Slot *slot, CUresult (*call)(CUcontext, CUevent *), bool blocks) {
    lock_take(&lock);
    while (blocks && slot->closers)
        sleep_unlocked();
    CUresult error = slot->closers ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
    CUcontext context = error ? NULL : slot->context;
    slot->users[blocks] += context != NULL;
    lock_release(&lock);
    if (!context)
        return error;

    DriverCall scope;
    error = driver_enter(&scope, context);
    if (!error)
        error = call(context, &slot->event);
    driver_leave(&scope);
    lock_take(&lock);
    slot->users[blocks]--;
    lock_release(&lock);
    return error;
}

CUresult contexts_each(CUresult (*call)(CUcontext context, CUevent *event), bool blocks) {
    CUresult error = untracked ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
    for (Slot *slot = slots; !error && slot < slots + slots_used; slot++)
        error = call_in(slot, call, blocks);
    return error;
}

/* A call that may end a context. */
typedef struct {
    Guard guard; /* The driver calls back into the runtime while it tears a context down. */
    CUcontext context;
    Slot *slot;
} Closing;

/* A call that will end the context waits for its work anyway, so it may as well wait for those
 * that do. One that only drops a reference must not: that work may be waiting for its thread. */
static Closing begin_closing(CUcontext context, bool will_end) {
    Guard guard = guard_enter();
    lock_take(&lock);
    Slot *slot = context ? slot_of(context) : NULL;
    if (slot)
        slot->closers++;
    while (slot && (slot->users[false] || (will_end && slot->users[true])))
        sleep_unlocked();
    lock_release(&lock);
    return (Closing){guard, context, slot};
}

static void end_closing(Closing closing, bool ended) {
    lock_take(&lock);
    if (closing.slot)
        closing.slot->closers--;
    Slot *slot = ended ? slot_of(closing.context) : NULL;
    if (slot) {
        slot->context = NULL;
        slot->event = NULL;
    }
    lock_release(&lock);
    if (ended)
        EMIT(context_gone, closing.context);
    guard_leave(closing.guard);
}

CUresult contexts_destroy(CUresult (*original)(CUcontext context), CUcontext context) {
    Closing closing = begin_closing(context, true);
    CUresult result = original(context);
    end_closing(closing, !result);
    return result;
}

CUresult contexts_detach(CUresult (*original)(CUcontext context), CUcontext context) {
    Closing closing = begin_closing(context, true);
    CUresult result = original(context);
    /* It was current, and stays so unless it has ended. */
    CUcontext current = NULL;
    end_closing(closing, !result && !cu.context_current(&current) && current != context);
    return result;
}

static CUresult close_primary(CUresult (*original)(CUdevice), CUdevice device, bool will_end) {
    Closing closing = begin_closing(context_primary(device), will_end);
    CUresult result = original(device);
    end_closing(closing, closing.context && !result && !context_primary(device));
    return result;
}

static atomic_int *retains_of(CUdevice device) {
    return &retains[(unsigned)device % MOST_DEVICES];
}

/* It holds a reference to its device's primary context, which may be the last. */
CUresult contexts_destroy_green(CUresult (*original)(void *green), void *green) {
    CUcontext context = NULL;
    CUdevice device = cu.context_of_green(&context, green) ? -1 : contexts_device_of(context);
    if (device < 0)
        return original(green);
    Closing primary = begin_closing(context_primary(device), *retains_of(device) <= 0);
    Closing own = begin_closing(context, true);
    CUresult result = original(green);
    end_closing(own, !result);
    end_closing(primary, primary.context && !result && !context_primary(device));
    return result;
}

CUresult contexts_reset_primary(CUresult (*original)(CUdevice device), CUdevice device) {
    return close_primary(original, device, true);
}

CUresult contexts_release_primary(CUresult (*original)(CUdevice device), CUdevice device) {
    return close_primary(original, device, --*retains_of(device) <= 0);
}

void contexts_note_retain(CUdevice device) {
    ++*retains_of(device);
}

ON_EVENT(forked, (void)) {
    lock = (Lock)LOCK_OF(CONTEXTS);
    slots_used = 0;
}
