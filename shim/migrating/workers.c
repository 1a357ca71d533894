#include "shim/migrating/workers.h"

#include "cuda/context.h"
#include "cuda/driver.h"
#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/thread.h"
#include "shim/driver/threads.h"
#include "shim/migrating/handles.h"

#include <unistd.h>

Worker pager, mover;

void worker_init(Worker *worker) {
    sem_init(&worker->bell, 0, 0);
}

static void *run_thread(void *data) {
    const WorkerThread *thread = data;
    thread_serves_faults = true;
    pthread_setname_np(pthread_self(), thread->name);
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (PERSIST(cu.exchange_capture_mode(&mode)) || PERSIST(cu.context_push(context_own())))
        log_line(LOG_WARN, "a thread of the shim's cannot use CUDA");
    thread->loop();
    return NULL;
}

bool workers_start(WorkerThread *thread) {
    return thread_start(threads_create_for_driver, run_thread, thread);
}

void worker_ring(Worker *worker) {
    sem_post(&worker->bell);
}

void worker_post(Worker *worker, Errand *errand) {
    sem_init(&errand->done, 0, 0);
    errand->next = worker->inbox;
    while (!atomic_compare_exchange_weak(&worker->inbox, &errand->next, errand))
        continue;
    worker_ring(worker);
}

CUresult errand_wait(Errand *errand) {
    TEMP_FAILURE_RETRY(sem_wait(&errand->done));
    return errand->result;
}

CUresult worker_call(Worker *worker, CUresult (*run)(Errand *errand), void *subject, Move *move) {
    /* A coroutine's stack may be in memory that moves, and a signal handler may come here again. */
    static _Thread_local Errand errands[3];
    static _Thread_local volatile size_t depth;
    if (depth == COUNT_OF(errands))
        return CUDA_ERROR_NOT_READY;
    Guard guard = guard_enter();
    Errand *errand = &errands[depth++];
    *errand = (Errand){run, subject, move ? *move : (Move){.to = 0}};
    worker_post(worker, errand);
    CUresult result = errand_wait(errand);
    if (move)
        *move = errand->move;
    depth--;
    guard_leave(guard);
    return result;
}

void worker_serve(Worker *worker, uint64_t deadline) {
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    if (deadline)
        sem_clockwait(&worker->bell, CLOCK_MONOTONIC, &until);
    else
        sem_wait(&worker->bell);

    Errand *oldest = NULL;
    for (Errand *each = atomic_exchange(&worker->inbox, NULL), *older = NULL; each; each = older) {
        older = each->next;
        each->next = oldest;
        oldest = each;
    }
    for (Errand *each = oldest, *newer = NULL; each; each = newer) {
        Worker *tell = each->tell;
        newer = each->next;
        each->result = each->run(each);
        sem_post(&each->done);
        if (tell)
            worker_ring(tell);
    }
}
