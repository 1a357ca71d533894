#include "shim/heap/startup.h"

#include "cuda/context.h"
#include "cuda/driver.h"
#include "shim/base/loader_lock.h"
#include "shim/base/log.h"
#include "shim/base/objects.h"
#include "shim/heap/visit.h"
#include "shim/observe/counters.h"
#include "shim/observe/trace.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Starting needs the loader's lock and the driver's, and a waiting thread may hold either. */
#define PATIENCE_SECONDS 10

_Atomic StartupState startup_state;
Startup startup;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(CUcontext) context;
static atomic_bool driver_touched;
static bool judged;
static uint64_t loaded_at;

static bool lock_patiently(void) {
    static atomic_bool stuck;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += stuck ? 0 : PATIENCE_SECONDS;
    bool locked = pthread_mutex_timedlock(&lock, &deadline) == 0;
    stuck = !locked;
    return locked;
}

void startup_loaded(void) {
    loaded_at = clock_now();
    atomic_compare_exchange_strong(&startup_state, &(StartupState){STARTUP_LOADING},
                                   STARTUP_UNDECIDED);
}

void startup_fail(const Obstacle *obstacle) {
    if (atomic_exchange(&startup_state, STARTUP_FAILED) == STARTUP_FAILED)
        return;
    startup.obstacle = *obstacle;
    log_line(option(OPTION_MEMORY) == WANT_AUTO ? LOG_WARN : LOG_ERROR,
             "%s; large allocations stay ordinary memory", obstacle->text);
}

static void count_start(const char *what, uint64_t began) {
    counter_add(COUNTER_START_NANOSECONDS, clock_now() - began);
    if (trace_enabled())
        trace_span("driver", what, began, 0);
}

static void start(bool early) {
    uint64_t began = clock_now();
    Obstacle obstacle;
    driver_touched = true;
    startup.started_early = early;
    startup.started_at = loaded_at ? began - loaded_at : 0;
    if (!plan_make(&startup.plan, &obstacle)) {
        startup_fail(&obstacle);
        return;
    }
    atexit(visit_close); /* Registered after the driver's handlers, so it runs before them. */
    count_start("start CUDA", began);
    startup_state = STARTUP_RUNNING;
    log_line(LOG_INFO, "CUDA started %s, because %s; large allocations are %s memory",
             early ? "at the first large allocation" : "with the program's cuInit",
             startup.verdict.reason, memory_kind_name(startup.plan.kind));
}

static void judge(void) {
    if (!judged)
        startup.verdict = program_judge(THIS_PROGRAM, objects_locate);
    judged = true;
}

void startup_decide(void) {
    Guard guard = guard_enter();
    if (lock_patiently()) {
        if (startup_state == STARTUP_UNDECIDED) {
            judge();
            if (!startup.verdict.starts_early)
                startup_state = STARTUP_WAITING;
            else if (loader_lock_obtainable())
                start(true);
        }
        pthread_mutex_unlock(&lock);
    }
    guard_leave(guard);
}

void startup_follow(CUresult result) {
    if (startup_state == STARTUP_FORKED && result && startup.started_early)
        LOG_ONCE(LOG_WARN, "CUDA cannot start here, because the shim started it before this "
                           "process was forked; set UMSHIM_START=lazy");
    /* Bad flags say nothing about the GPU. */
    if (startup_state >= STARTUP_RUNNING || result == CUDA_ERROR_INVALID_VALUE)
        return;
    Guard guard = guard_enter();
    driver_touched = true;
    if (lock_patiently()) {
        if (startup_state < STARTUP_RUNNING) {
            judge();
            start(false);
        }
        pthread_mutex_unlock(&lock);
    }
    guard_leave(guard);
}

static void create_context(void) {
    uint64_t began = clock_now();
    Visit visit;
    CUresult error = visit_begin(&visit, NULL);
    if (!error) {
        startup.device = plan_device(&startup.plan);
        error = context_create(startup.device, &startup.gpu_memory);
    }
    visit_end(&visit);
    count_start("create context", began);
    if (!error) {
        context = context_own();
    } else if (error != CUDA_ERROR_DEINITIALIZED) {
        Obstacle obstacle;
        snprintf(obstacle.text, sizeof obstacle.text, "cannot create a context on GPU %d: %s",
                 startup.device, driver_error_name(error));
        startup_fail(&obstacle);
    }
}

CUcontext startup_context(void) {
    if (startup_running() && !context && lock_patiently()) {
        if (startup_running() && !context)
            create_context();
        pthread_mutex_unlock(&lock);
    }
    return startup_running() ? context : NULL;
}

void startup_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!driver_touched)
        return;
    visit_after_fork();
    if (startup_state != STARTUP_FAILED)
        startup_state = STARTUP_FORKED;
}
