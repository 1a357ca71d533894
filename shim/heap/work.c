#include "shim/heap/work.h"

#include "cuda/driver.h"
#include "shim/heap/visit.h"

#include <pthread.h>

#define MOST_CONTEXTS 256
/* An event in an idle context completes within about 10 us. */
#define FENCE_PATIENCE (100 * MICROSECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* For adding a context. The other is held while waiting for the GPU, which may wait for the adder.
 */
static pthread_mutex_t slot_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(CUcontext) contexts[MOST_CONTEXTS];
static CUevent events[MOST_CONTEXTS];
static atomic_size_t slots_used;
static atomic_uint pauses;
static atomic_bool untracked; /* a context found no slot, so no fence can be trusted */

/* A fence is an event in every context. At most one is open: the latest. */
static _Atomic uint64_t fences_begun;
static uint64_t fences_passed;
static bool fence_open;

static size_t slot_of(CUcontext context) {
    size_t slot = 0;
    size_t used = slots_used;
    while (slot < used && RELAXED_LOAD(&contexts[slot]) != context)
        slot++;
    return slot < used ? slot : MOST_CONTEXTS;
}

void work_note(void) {
    CUcontext context = NULL;
    if (cu.context_current(&context) || !context || LIKELY(slot_of(context) < MOST_CONTEXTS))
        return;
    pthread_mutex_lock(&slot_lock);
    if (slot_of(context) == MOST_CONTEXTS) {
        size_t slot = size_min(slot_of(NULL), slots_used);
        if (slot == MOST_CONTEXTS) {
            untracked = true;
        } else {
            contexts[slot] = context;
            slots_used = size_max(slots_used, slot + 1);
        }
    }
    pthread_mutex_unlock(&slot_lock);
}

uint64_t work_stamp(void) {
    return fences_begun;
}

/* Stops at the first context for which `call` fails. */
static CUresult in_each_context(CUresult (*call)(size_t slot)) {
    CUresult error = untracked || pauses ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
    for (size_t slot = 0; !error && slot < slots_used; slot++) {
        if (!contexts[slot])
            continue;
        Visit visit;
        error = visit_begin(&visit, contexts[slot]);
        if (!error)
            error = call(slot);
        visit_end(&visit);
    }
    return error;
}

static CUresult synchronize(size_t slot) {
    (void)slot;
    return cu.context_synchronize();
}

static CUresult record(size_t slot) {
    CUresult error = events[slot] ? 0 : cu.event_create(&events[slot], CU_EVENT_DISABLE_TIMING);
    return error ? error : cu.context_record(contexts[slot], events[slot]);
}

static CUresult query(size_t slot) {
    return events[slot] ? cu.event_query(events[slot]) : CUDA_SUCCESS;
}

static void poll_fence(uint64_t patience) {
    uint64_t deadline = clock_now() + patience;
    CUresult error = CUDA_SUCCESS;
    do
        error = in_each_context(query);
    while (error == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    if (!error) {
        fences_passed = fences_begun;
        fence_open = false;
    }
}

static bool wait_locked(void) {
    fences_begun++;
    fence_open = false;
    if (in_each_context(synchronize))
        return false;
    fences_passed = fences_begun;
    return true;
}

bool work_can_poll(void) {
    return cu.context_record != NULL;
}

bool work_passed(uint64_t stamp) {
    if (!slots_used)
        return true;
    if (pthread_mutex_trylock(&lock)) /* Its holder may be waiting for the GPU. */
        return false;
    if (fences_passed <= stamp && fence_open)
        poll_fence(0);
    if (fences_passed <= stamp && !fence_open) {
        if (work_can_poll()) {
            fences_begun++;
            fence_open = !in_each_context(record);
            if (fence_open)
                poll_fence(FENCE_PATIENCE);
        } else {
            wait_locked();
        }
    }
    bool passed = fences_passed > stamp;
    pthread_mutex_unlock(&lock);
    return passed;
}

bool work_wait(void) {
    pthread_mutex_lock(&lock);
    bool done = wait_locked();
    pthread_mutex_unlock(&lock);
    return done;
}

bool work_wait_for_context(CUcontext context) {
    Visit visit;
    bool done = !visit_begin(&visit, context) && !pauses && !cu.context_synchronize();
    visit_end(&visit);
    return done;
}

void work_pause(void) {
    pthread_mutex_lock(&lock);
    pauses++;
    pthread_mutex_unlock(&lock);
}

void work_resume(void) {
    unsigned seen = pauses;
    while (seen && !atomic_compare_exchange_weak(&pauses, &seen, seen - 1))
        continue;
}

bool work_is_captured(CUstream stream) {
    int status = 0;
    return pauses && (cu.stream_is_capturing(stream, &status) || status);
}

/* Not a visit: this serves a call of the program, and must work for as long as that does. */
static CUresult call_on_stream(CUresult (*call)(CUstream stream), CUstream stream) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool relaxed = cu.exchange_capture_mode(&mode) == CUDA_SUCCESS;
    CUresult error = call(stream);
    if (relaxed)
        cu.exchange_capture_mode(&mode);
    return error;
}

CUresult work_wait_for_stream(CUstream stream) {
    return call_on_stream(cu.stream_synchronize, stream);
}

bool work_stream_idle(CUstream stream) {
    return call_on_stream(cu.stream_query, stream) != CUDA_ERROR_NOT_READY;
}

void work_forget(CUcontext context) {
    pthread_mutex_lock(&lock);
    size_t slot = slot_of(context);
    if (slot < MOST_CONTEXTS) {
        events[slot] = NULL;
        contexts[slot] = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void work_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    slot_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    slots_used = 0;
}
