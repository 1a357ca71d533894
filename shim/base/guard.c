#include "shim/base/guard.h"

#include <pthread.h>

_Thread_local unsigned guard_depth;

Guard guard_enter(void) {
    Guard guard = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.saved_cancel_state);
    guard_depth++;
    return guard;
}

void guard_leave(Guard guard) {
    guard_depth--;
    pthread_setcancelstate(guard.saved_cancel_state, NULL);
    errno = guard.saved_errno;
}
