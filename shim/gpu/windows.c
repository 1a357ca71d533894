#include "shim/gpu/windows.h"

#include "shim/base/guard.h"
#include "shim/base/objects.h"
#include "shim/gpu/registrations.h"
#include "shim/heap/source.h"
#include "shim/heap/startup.h"
#include "shim/heap/work.h"

#include <pthread.h>

atomic_size_t window_count;

/* Recursive, since the driver may call a hooked function such as madvise while it is held. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static SpanSet windows;
static atomic_size_t spent_count;
static uint64_t launch_count;

void windows_lock(void) {
    pthread_mutex_lock(&lock);
}

void windows_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static bool lock_if_any(void) {
    if (LIKELY(!window_count) || !startup_running())
        return false;
    windows_lock();
    return true;
}

static void spend(Window *window) {
    spent_count += window->state != WINDOW_SPENT;
    window->state = WINDOW_SPENT;
    window->stamp = work_stamp();
}

static void close_window(Window *window) {
    if (window->state != WINDOW_REFUSED && !source_unregister(window->span)) {
        spend(window);
        return;
    }
    spent_count -= window->state == WINDOW_SPENT;
    window_count--;
    spans_remove(&windows, window);
}

static void close_overlapping(Span span, bool only_spent) {
    FOR_EACH_SPAN (Window, each, &windows, span) {
        if (only_spent && each->state != WINDOW_SPENT)
            continue;
        bool unused = each->state == WINDOW_REFUSED ||
                      (each->state == WINDOW_SPENT && work_passed(each->stamp));
        if (unused || work_wait())
            close_window(each);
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
        if (registrations_find(span, &own) && own.span.start < taken.start)
            taken = own.span;
        if (taken.start > span.start)
            return (Span){span.start, taken.start};
        span.start = taken.end;
    }
    return (Span){0};
}

Span windows_gap(Span span) {
    const Window *window = spans_find(&windows, span);
    if (window && window->state == WINDOW_STATIC)
        span = window->opened_with;
    if (spent_count)
        close_overlapping(span, true);
    return first_gap(span);
}

size_t windows_open(Span span, WindowState state, bool read_only) {
    size_t added = 0;
    close_overlapping(span, true);
    for (Span gap = first_gap(span); span_size(gap); gap = first_gap((Span){gap.end, span.end})) {
        Window *window = spans_add(&windows, gap, sizeof *window);
        if (!window)
            break;
        window->opened_with = span;
        window->state = state;
        window_count++; /* Before the driver knows: other threads' copies must wait for the lock. */
        Fallback why = source_register(gap, read_only);
        if (!why) {
            added += span_size(gap);
            continue;
        }
        window->state = WINDOW_REFUSED;
        if (state == WINDOW_IN_USE)
            close_window(window);
        if (why == FALLBACK_PIN_LIMIT)
            source_explain(MEMORY_REGISTERED, why);
    }
    return added;
}

uint64_t windows_spend(void) {
    launch_count++;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->state == WINDOW_IN_USE) {
            spend(each);
            each->launch = launch_count;
        }
    return launch_count;
}

void windows_close_finished(uint64_t launch) {
    if (!lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->launch == launch)
            close_window(each);
    windows_unlock();
}

void windows_sweep(void) {
    if (LIKELY(!spent_count) || guard_depth || !work_can_poll() || !lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES)
        if (each->state == WINDOW_SPENT && work_passed(each->stamp))
            close_window(each);
    windows_unlock();
}

void windows_expire(Span span) {
    if (!lock_if_any())
        return;
    FOR_EACH_SPAN (Window, each, &windows, span) {
        if (each->state == WINDOW_REFUSED)
            close_window(each);
        else
            spend(each);
    }
    windows_unlock();
    windows_sweep();
}

void windows_expire_unloaded(void) {
    if (!lock_if_any())
        return;
    Object object;
    FOR_EACH_SPAN (Window, each, &windows, ALL_ADDRESSES) {
        if (each->state == WINDOW_REFUSED)
            close_window(each);
        else if (each->state == WINDOW_STATIC &&
                 !objects_find((void *)(each->span.start + span_size(each->span) / 2), &object))
            spend(each);
    }
    windows_unlock();
    windows_sweep();
}

void windows_close(Span span) {
    if (!lock_if_any())
        return;
    close_overlapping(span, false);
    windows_unlock();
}

static const Window *first_registered(Span span) {
    FOR_EACH_SPAN (const Window, each, &windows, span)
        if (each->state != WINDOW_REFUSED)
            return each;
    return NULL;
}

size_t windows_run(Span span, bool *inside) {
    *inside = false;
    if (!lock_if_any())
        return span_size(span);
    if (spent_count)
        close_overlapping(span, true);
    const Window *window = first_registered(span);
    if (window) {
        *inside = window->span.start <= span.start;
        span.end = size_min(span.end, *inside ? window->span.end : window->span.start);
    }
    windows_unlock();
    return span_size(span);
}

bool windows_touch(Span span) {
    if (guard_depth || !lock_if_any())
        return false;
    bool touched = first_registered(span) != NULL;
    windows_unlock();
    return touched;
}
