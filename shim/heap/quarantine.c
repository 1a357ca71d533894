#include "shim/heap/quarantine.h"

#include "shim/base/guard.h"
#include "shim/base/next.h"

/* Past this, free waits for the GPU rather than let the heap grow. */
#define MOST_HELD (1 * GIB)

/* Tickets and held allocations stand in one queue. Its head is always an open ticket. */
struct Ticket {
    Ticket *next;
    bool open;
    void *start;
    size_t bytes;
    void (*release)(void *start);
};

atomic_bool quarantine_active;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static Ticket *head, *tail;
static size_t held_bytes;

static Ticket *enqueue(Ticket entry) {
    Ticket *ticket = next.malloc(sizeof *ticket);
    if (!ticket)
        return NULL;
    *ticket = entry;
    *(head ? &tail->next : &head) = ticket;
    held_bytes += entry.bytes;
    quarantine_active = true;
    return tail = ticket;
}

Ticket *quarantine_open(void) {
    pthread_mutex_lock(&lock);
    Ticket *ticket = enqueue((Ticket){.open = true});
    pthread_mutex_unlock(&lock);
    return ticket;
}

void quarantine_close(Ticket *ticket) {
    pthread_mutex_lock(&lock);
    ticket->open = false;
    Ticket *done = head;
    for (; head && !head->open; head = head->next)
        held_bytes -= head->bytes;
    Ticket *end = head;
    quarantine_active = head != NULL;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);

    while (done != end) {
        Ticket *following = done->next;
        if (done->release)
            done->release(done->start);
        next.free(done);
        done = following;
    }
}

void quarantine_hold(void *start, size_t bytes, void (*release)(void *start)) {
    bool may_wait = !guard_depth;
    Guard guard = guard_enter();
    pthread_mutex_lock(&lock);
    while (may_wait && head && held_bytes > MOST_HELD)
        pthread_cond_wait(&progress, &lock);
    bool needed = head != NULL;
    if (needed) /* If this fails, the allocation is lost rather than reused too early. */
        enqueue((Ticket){.start = start, .bytes = bytes, .release = release});
    pthread_mutex_unlock(&lock);
    guard_leave(guard);
    if (!needed)
        release(start);
}

void quarantine_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    head = NULL;
    quarantine_active = false;
}
