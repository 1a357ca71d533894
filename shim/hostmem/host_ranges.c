#include "shim/hostmem/host_ranges.h"

#include "shim/base/guard.h"
#include "shim/base/lock.h"
#include "shim/driver/fence.h"
#include "shim/driver/session.h"
#include "shim/heap/source.h"
#include "shim/hostmem/footprints.h"
#include "shim/hostmem/program_ranges.h"
#include "shim/process/objects.h"

#include <sched.h>

/* A copy that takes longer is queued by now, and may be waiting for this thread. */
#define PATIENCE_TO_CLOSE SECOND /* A wait for all queued work follows anyway. */
#define PATIENCE_TO_OPEN MILLISECOND

typedef struct {
    Span span;
    Span opened_with; /* the program's own registrations may split that into several windows */
    WindowState state;
    Footprint *footprint; /* while it is registered */
    uint64_t stamp;       /* when it was spent */
    uint64_t launch;      /* the one launch that it served; UINT64_MAX if there were several */
} Window;

/* Recursive, since the driver may call a hooked function such as dlclose while it is held. */
static Lock lock = RECURSIVE_LOCK_OF(HOST_RANGES);
/* Whoever is next holds this, or a thread that launches without pause would take the lock again
 * before a sleeper woke. */
static pthread_mutex_t next_in_line = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned lock_depth;
static SpanSet windows;
static atomic_size_t window_count, spent_count, openings, copies;
static atomic_size_t moving_copies; /* those that are not waiting for the lock */
static _Thread_local size_t own_copies;
static size_t in_use_count;
static uint64_t launch_count;

void host_ranges_lock(void) {
    if (own_copies)
        moving_copies -= own_copies;
    if (!lock_depth)
        pthread_mutex_lock(&next_in_line);
    lock_take(&lock);
    if (!lock_depth++)
        pthread_mutex_unlock(&next_in_line);
    if (own_copies)
        moving_copies += own_copies;
}

void host_ranges_unlock(void) {
    lock_depth--;
    lock_release(&lock);
}

static bool lock_if_any(void) {
    if (LIKELY(!window_count) || !session_running())
        return false;
    host_ranges_lock();
    return true;
}

static void set_state(Window *window, WindowState state) {
    spent_count += (size_t)(state == WINDOW_SPENT) - (window->state == WINDOW_SPENT);
    in_use_count += (size_t)(state == WINDOW_IN_USE) - (window->state == WINDOW_IN_USE);
    window->state = state;
    window->stamp = fence_stamp();
}

static void close_window(Window *window) {
    if (window->state != WINDOW_REFUSED && !source_unregister(window->span)) {
        set_state(window, WINDOW_SPENT);
        return;
    }
    if (window->footprint)
        footprints_remove(window->footprint);
    set_state(window, WINDOW_REFUSED);
    window_count--;
    spans_remove(&windows, window);
}

static bool others_are_copying(void) {
    return copies > own_copies;
}

/* The driver promises nothing of a copy whose pages change their registration as it starts. */
static void let_copies_pass(uint64_t patience) {
    uint64_t deadline = clock_now() + patience;
    while (moving_copies > own_copies && clock_now() < deadline)
        sched_yield();
}

static bool wait_for_users(void) {
    let_copies_pass(PATIENCE_TO_CLOSE);
    return fence_wait();
}

static bool is_finished(const Window *window) {
    return !others_are_copying() && fence_can_poll() && fence_passed(window->stamp);
}

/* Leaves no window in `span` that could be stale. One whose kernel still runs is kept if its pages
 * are, since that kernel may be waiting for this thread. */
static void vet_spent(Span span, bool for_launch) {
    if (!spent_count)
        return;
    FOR_EACH_SPAN (Window, each, &windows, span) {
        if (each->state != WINDOW_SPENT)
            continue;
        if (is_finished(each)) {
            close_window(each);
        } else if (!footprints_intact(each->footprint)) {
            wait_for_users();
            close_window(each);
        } else if (for_launch) {
            set_state(each, WINDOW_IN_USE);
            each->launch = UINT64_MAX;
        }
    }
}

/* The first part of `span` that neither the shim nor the program has registered. */
static Span first_gap(Span span) {
    while (span.start < span.end) {
        Span taken = {span.end, span.end};
        const Window *window = spans_next(&windows, &(Span){span.start, span.end});
        Registration own;
        if (window)
            taken = window->span;
        if (program_ranges_find(span, &own) && own.span.start < taken.start)
            taken = own.span;
        if (taken.start > span.start)
            return (Span){span.start, taken.start};
        span.start = taken.end;
    }
    return (Span){0};
}

Span host_ranges_gap(Span span) {
    const Window *window = spans_find(&windows, span);
    if (window && window->state != WINDOW_LASTING && window->state != WINDOW_REFUSED)
        span = (Span){size_min(span.start, window->opened_with.start),
                      size_max(span.end, window->opened_with.end)};
    vet_spent(span, true);
    return first_gap(span);
}

static Fallback open_gap(Window *window, WindowState state, bool read_only) {
    /* Both before the driver knows, so that other threads' copies find out. */
    window_count++;
    openings++;
    let_copies_pass(PATIENCE_TO_OPEN);
    window->footprint = footprints_add(window->span, state != WINDOW_IN_USE);
    Fallback why =
        window->footprint ? source_register(window->span, read_only) : FALLBACK_NO_MEMORY;
    set_state(window, why ? WINDOW_REFUSED : state);
    if (why && state == WINDOW_IN_USE)
        close_window(window);
    return why;
}

size_t host_ranges_open(Span span, WindowState state, bool read_only) {
    size_t added = 0;
    vet_spent(span, true);
    for (Span gap = first_gap(span); span_size(gap); gap = first_gap((Span){gap.end, span.end})) {
        Window *window = spans_add(&windows, gap, sizeof *window);
        if (!window)
            break;
        window->opened_with = span;
        Fallback why = open_gap(window, state, read_only);
        added += why ? 0 : span_size(gap);
        if (why == FALLBACK_PIN_LIMIT)
            source_explain(MEMORY_IN_PLACE, why);
    }
    return added;
}

bool host_ranges_in_use(void) {
    return in_use_count > 0;
}

uint64_t host_ranges_spend(void) {
    launch_count++;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->state == WINDOW_IN_USE) {
            set_state(each, WINDOW_SPENT);
            each->launch = each->launch ? each->launch : launch_count;
        }
    return launch_count;
}

void host_ranges_close_finished(uint64_t launch) {
    if (!lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->launch == launch && !others_are_copying())
            close_window(each);
    host_ranges_unlock();
}

void host_ranges_sweep(void) {
    if (LIKELY(!spent_count) || guard_depth || !lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->state == WINDOW_SPENT && is_finished(each))
            close_window(each);
    host_ranges_unlock();
}

void host_ranges_expire(Span span) {
    if (!lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, span)
        if (span_contains(span, each->span))
            close_window(each);
    host_ranges_unlock();
}

void host_ranges_expire_unloaded(void) {
    if (guard_depth || !lock_if_any())
        return;
    Object object;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES) {
        const void *middle = (const void *)(each->span.start + span_size(each->span) / 2);
        if (each->state == WINDOW_REFUSED ||
            (each->state == WINDOW_STATIC && !objects_find(middle, &object)))
            close_window(each);
    }
    host_ranges_unlock();
}

void host_ranges_close(Span span) {
    if (!lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, span)
        if (each->state == WINDOW_REFUSED || (each->state == WINDOW_SPENT && is_finished(each)) ||
            wait_for_users())
            close_window(each);
    host_ranges_unlock();
}

static const Window *first_registered(Span span) {
    FOR_EACH_SPAN (const Window, each, &windows, span)
        if (each->state != WINDOW_REFUSED)
            return each;
    return NULL;
}

size_t host_ranges_run(Span span, bool *inside) {
    *inside = false;
    if (!lock_if_any())
        return span_size(span);
    vet_spent(span, false);
    const Window *window = first_registered(span);
    if (window) {
        *inside = window->span.start <= span.start;
        span.end = size_min(span.end, *inside ? window->span.end : window->span.start);
    }
    host_ranges_unlock();
    return span_size(span);
}

bool host_ranges_touch(Span span) {
    if (!lock_if_any())
        return false;
    bool touched = first_registered(span) != NULL;
    host_ranges_unlock();
    return touched;
}

bool host_ranges_cover(Span span) {
    if (span.end <= span.start || !lock_if_any())
        return false;
    uintptr_t held_to = span.start;
    FOR_EACH_SPAN (const Window, each, &windows, span)
        if (each->state <= WINDOW_STATIC && each->span.start <= held_to)
            held_to = each->span.end;
    host_ranges_unlock();
    return held_to >= span.end;
}

size_t host_ranges_begin_copy(void) {
    own_copies++;
    copies++;
    moving_copies++;
    return openings;
}

size_t host_ranges_openings(void) {
    return openings;
}

void host_ranges_end_copy(void) {
    moving_copies--;
    copies--;
    own_copies--;
}
