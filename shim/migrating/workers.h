/* The two threads that own migrating memory's state, and the errands that others give them.
 *
 * The pager owns the CPU's side and answers faults. It waits only for its own copies, in the shim's
 * context, so it never waits for a thread that is waiting for it. The mover owns the GPU's side,
 * and it alone waits for the program's work. They share no lock with the program's threads, any of
 * which may fault at any time. */
#pragma once

#include "shim/blocks/move.h"

#include <semaphore.h>

typedef struct Errand {
    CUresult (*run)(struct Errand *errand); /* on the worker */
    void *subject;
    Move move;
    CUresult result;
    sem_t done;
    struct Worker *tell; /* is also rung when it is done */
    struct Errand *next;
} Errand;

typedef struct Worker {
    Errand *_Atomic inbox;
    sem_t bell;
} Worker;

extern HIDDEN Worker pager, mover;

void worker_init(Worker *worker);

typedef struct {
    const char *name;
    void (*loop)(void);
} WorkerThread;

/* It has the shim's context current. */
bool workers_start(WorkerThread *thread);

/* The errand must not be in memory that moves, and must be waited for. */
void worker_post(Worker *worker, Errand *errand);
CUresult errand_wait(Errand *errand);

/* Both, from any thread. `move` may be null, and gets the answer. */
CUresult worker_call(Worker *worker, CUresult (*run)(Errand *errand), void *subject, Move *move);

void worker_ring(Worker *worker);

/* On the worker: sleeps until it is rung, or until `deadline` unless that is 0, then runs its
 * errands in order. */
void worker_serve(Worker *worker, uint64_t deadline);
