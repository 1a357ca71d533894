#include "shim/driver/session.h"

#include "cuda/context.h"
#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/driver/call.h"
#include "shim/driver/events.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"
#include "shim/process/loader_lock.h"
#include "shim/process/objects.h"

#include <stdlib.h>

/* Starting needs the loader's lock and the driver's, and a waiting thread may hold either. */
#define PATIENCE_SECONDS 10

_Atomic SessionState session_state;
Session session;

static Lock lock = LOCK_OF(SESSION);
static _Atomic(CUcontext) context;
static atomic_bool driver_touched;
static bool judged;
static uint64_t loaded_at;

static bool lock_patiently(void) {
    static atomic_bool stuck;
    bool locked = lock_take_within(&lock, stuck ? 0 : PATIENCE_SECONDS);
    stuck = !locked;
    return locked;
}

void session_loaded(void) {
    loaded_at = clock_now();
    atomic_compare_exchange_strong(&session_state, &(SessionState){SESSION_LOADING},
                                   SESSION_UNDECIDED);
}

static void fail(const ErrorText *obstacle) {
    if (atomic_exchange(&session_state, SESSION_FAILED) == SESSION_FAILED)
        return;
    session.obstacle = *obstacle;
    log_line(option(OPTION_MEMORY) == WANT_AUTO ? LOG_WARN : LOG_ERROR,
             "%s; large allocations stay ordinary memory", obstacle->text);
}

static void count_start(const char *what, uint64_t began) {
    counter_add(COUNTER_START_NANOSECONDS, clock_now() - began);
    if (trace_enabled())
        trace_span("driver", what, began, 0);
}

static void end(void) {
    EMIT(exiting);
    driver_close();
}

static void start(bool early, KindChooser *choose) {
    uint64_t began = clock_now();
    ErrorText obstacle;
    driver_touched = true;
    session.started_early = early;
    session.started_at = loaded_at ? began - loaded_at : 0;
    const char *kind =
        gpus_start(&session.gpus, &obstacle) ? choose(&session.gpus, &obstacle) : NULL;
    if (!kind) {
        fail(&obstacle);
        return;
    }
    atexit(end); /* Registered after the driver's handlers, so it runs before them. */
    count_start("start CUDA", began);
    session_state = SESSION_RUNNING;
    log_line(LOG_INFO, "CUDA started %s, because %s; large allocations are %s memory",
             early ? "at the first large allocation" : "with the program's cuInit",
             session.start_rule.reason, kind);
}

static void judge(void) {
    if (!judged)
        session.start_rule = start_rule_of(THIS_PROGRAM, objects_locate);
    judged = true;
}

void session_decide(KindChooser *choose) {
    Guard guard = guard_enter();
    if (lock_patiently()) {
        if (session_state == SESSION_UNDECIDED) {
            judge();
            if (!session.start_rule.starts_early)
                session_state = SESSION_WAITING;
            else if (loader_lock_obtainable())
                start(true, choose);
        }
        lock_release(&lock);
    }
    guard_leave(guard);
}

void session_follow(CUresult result, KindChooser *choose) {
    if (session_state == SESSION_FORKED && result && session.started_early)
        LOG_ONCE(LOG_WARN, "CUDA cannot start here, because the shim started it before this "
                           "process was forked; set UMSHIM_START=lazy");
    /* Bad flags say nothing about the GPU. */
    if (session_state >= SESSION_RUNNING || result == CUDA_ERROR_INVALID_VALUE)
        return;
    Guard guard = guard_enter();
    driver_touched = true;
    if (lock_patiently()) {
        if (session_state < SESSION_RUNNING) {
            judge();
            start(false, choose);
        }
        lock_release(&lock);
    }
    guard_leave(guard);
}

static void create_context(void) {
    uint64_t began = clock_now();
    DriverCall call;
    CUresult error = driver_enter(&call, NULL);
    if (!error) {
        session.device = gpus_own_device(&session.gpus);
        error = context_create(session.device);
    }
    driver_leave(&call);
    count_start("create context", began);
    if (!error) {
        context = context_own();
    } else if (error != CUDA_ERROR_DEINITIALIZED) {
        ErrorText obstacle;
        log_blame(&obstacle, "cannot create a context on GPU %d: %s", session.device,
                  driver_error_name(error));
        fail(&obstacle);
    }
}

CUcontext session_context(void) {
    if (session_running() && !context && lock_patiently()) {
        if (session_running() && !context)
            create_context();
        lock_release(&lock);
    }
    return session_running() ? context : NULL;
}

void session_after_fork(void) {
    lock = (Lock)LOCK_OF(SESSION);
    if (!driver_touched)
        return;
    driver_close_in_child();
    if (session_state != SESSION_FAILED)
        session_state = SESSION_FORKED;
}
