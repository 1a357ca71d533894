#include "shim/driver/capture.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/next.h"
#include "shim/driver/events.h"

#include <sched.h>

typedef struct Capture {
    CUstream stream;
    pthread_t thread; /* CU_STREAM_PER_THREAD names a different stream on each */
    CUcontext context;
    struct Capture *next;
} Capture;

static Lock lock = LOCK_OF(CAPTURES);
static Capture *captures;
static atomic_uint capture_count; /* those that are about to begin too */
static atomic_uint holders;

bool capture_any(void) {
    return capture_count > 0;
}

bool capture_try_hold_off(void) {
    holders++;
    bool held = !capture_any();
    if (!held)
        holders--;
    return held;
}

void capture_allow(void) {
    holders--;
}

void capture_will_begin(void) {
    capture_count++;
    while (holders)
        sched_yield();
}

CUresult capture_began(CUstream stream, CUresult result) {
    /* With no room for a note it counts as lasting for ever, which is the safe side. */
    Capture *capture = result ? NULL : next.malloc(sizeof *capture);
    if (result)
        capture_count--;
    if (!capture)
        return result;
    *capture = (Capture){stream, pthread_self()};
    cu.stream_context(stream, &capture->context);
    lock_take(&lock);
    capture->next = captures;
    captures = capture;
    lock_release(&lock);
    return result;
}

/* Those of a stream, or else of a context. */
static void remove_captures(CUstream stream, CUcontext context) {
    if (!capture_any())
        return;
    lock_take(&lock);
    for (Capture **link = &captures, *each = NULL; (each = *link);) {
        bool same_stream = each->stream == stream && (stream != CU_STREAM_PER_THREAD ||
                                                      pthread_equal(each->thread, pthread_self()));
        if (stream ? same_stream : each->context == context) {
            *link = each->next;
            next.free(each);
            capture_count--;
        } else {
            link = &each->next;
        }
    }
    lock_release(&lock);
}

bool capture_holds(CUstream stream) {
    int status = 0;
    return capture_any() && (cu.stream_is_capturing(stream, &status) || status);
}

/* A ruined capture ends with an error, and a call from the wrong thread ends nothing. */
void capture_check_end(CUstream stream) {
    if (!capture_holds(stream))
        remove_captures(stream, NULL);
}

void capture_forget(CUstream stream) {
    remove_captures(stream, NULL);
}

ON_EVENT(context_gone, (CUcontext context)) {
    remove_captures(NULL, context);
}
