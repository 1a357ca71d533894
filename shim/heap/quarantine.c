#include "shim/heap/quarantine.h"

#include "shim/base/guard.h"
#include "shim/base/lock.h"
#include "shim/base/next.h"
#include "shim/driver/events.h"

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

static Lock lock = LOCK_OF(QUARANTINE);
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
    lock_take(&lock);
    Ticket *ticket = enqueue((Ticket){.open = true});
    lock_release(&lock);
    return ticket;
}

void quarantine_close(Ticket *ticket) {
    lock_take(&lock);
    ticket->open = false;
    Ticket *done = head;
    for (; head && !head->open; head = head->next)
        held_bytes -= head->bytes;
    Ticket *end = head;
    quarantine_active = head != NULL;
    pthread_cond_broadcast(&progress);
    lock_release(&lock);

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
    lock_take(&lock);
    while (may_wait && head && held_bytes > MOST_HELD)
        pthread_cond_wait(&progress, &lock.mutex);
    bool needed = head != NULL;
    if (needed) /* If this fails, the allocation is lost rather than reused too early. */
        enqueue((Ticket){.start = start, .bytes = bytes, .release = release});
    lock_release(&lock);
    guard_leave(guard);
    if (!needed)
        release(start);
}

ON_EVENT(forked, (void)) {
    lock = (Lock)LOCK_OF(QUARANTINE);
    head = NULL;
    quarantine_active = false;
}
