/* Each event goes straight to the file, over the closing brackets, which it then writes again.
 * So no memory is needed, and the file is whole JSON after _exit, exec or a fatal signal. */
#include "shim/observe/trace.h"

#include "shim/base/guard.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/quiet.h"
#include "shim/observe/json.h"
#include "shim/observe/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define CLOSING "\n]}\n"
#define EVENT_BYTES (sizeof(JsonString) + 256)

static Lock lock = LOCK_OF(TRACE);
static Output output;
static off_t closing_at;
static bool opened;

static void put(const char *text, int length) {
    if (output.descriptor < 0)
        return;
    bool intact = output_intact(&output);
    if (intact && pwrite(output.descriptor, text, (size_t)length, closing_at) == length) {
        closing_at += length - (off_t)strlen(CLOSING);
        return;
    }
    log_line(LOG_WARN, "the trace ends early: %s",
             intact ? "its file is full or cannot seek" : "the program closed its file");
    if (intact && closing_at && !ftruncate(output.descriptor, closing_at))
        TEMP_FAILURE_RETRY(pwrite(output.descriptor, CLOSING, strlen(CLOSING), closing_at));
    output = NO_OUTPUT;
}

static void put_event(const char *event, int length) {
    Guard guard = guard_enter();
    Quiet quiet;
    quiet_begin(&quiet);
    lock_take(&lock);
    if (!opened) {
        opened = true;
        output = output_create(OPTION_TRACE);
        char head[EVENT_BYTES];
        put(head, snprintf(head, sizeof head,
                           "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\","
                           "\"pid\":%d,\"args\":{\"name\":%s}}" CLOSING,
                           getpid(), json_string(program_invocation_short_name).text));
    }
    if (event)
        put(event, length);
    lock_release(&lock);
    quiet_end(&quiet);
    guard_leave(guard);
}

void trace_open(void) {
    put_event(NULL, 0);
}

/* The format counts microseconds; %f would follow the program's locale. */
#define TIME_FORMAT "%" PRIu64 ".%03" PRIu64
#define TIME_PARTS(nanoseconds) (nanoseconds) / MICROSECOND, (nanoseconds) % MICROSECOND

void trace_span(const char *category, const char *name, uint64_t began, size_t bytes) {
    uint64_t lasted = clock_now() - began;
    char event[EVENT_BYTES];
    put_event(event, snprintf(event, sizeof event,
                              ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"name\":%s,\"pid\":%d,\"tid\":%d,"
                              "\"ts\":" TIME_FORMAT ",\"dur\":" TIME_FORMAT
                              ",\"args\":{\"bytes\":%zu}}" CLOSING,
                              category, json_string(name).text, getpid(), gettid(),
                              TIME_PARTS(began), TIME_PARTS(lasted), bytes));
}

void trace_level(const char *graph, const char *line, size_t bytes) {
    uint64_t now = clock_now();
    char event[EVENT_BYTES];
    put_event(event, snprintf(event, sizeof event,
                              ",\n{\"ph\":\"C\",\"name\":\"%s\",\"pid\":%d,\"ts\":" TIME_FORMAT
                              ",\"args\":{\"%s\":%zu}}" CLOSING,
                              graph, getpid(), TIME_PARTS(now), line, bytes));
}

void trace_after_fork(void) {
    if (opened && output_intact(&output))
        close(output.descriptor);
    lock = (Lock)LOCK_OF(TRACE);
    closing_at = 0;
    opened = false;
}
