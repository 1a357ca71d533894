#include "shim/report/report.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/quiet.h"
#include "shim/base/system.h"
#include "shim/observe/output.h"
#include "shim/report/formats.h"

#include <strings.h>

/* Many programs close standard error on their way out. */
static Output kept_stderr;

static bool wants_json(void) {
    const char *extension = strrchr(option_text(OPTION_STATS), '.');
    return option(OPTION_STATS) == OUTPUT_JSON || (extension && !strcasecmp(extension, ".json"));
}

/* The shells and tools that a program starts would bury its report. */
static bool has_something_to_say(void) {
    size_t allocations = counters[COUNTER_FALLBACKS] + profile.launches;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        allocations += profile.served[kind].count;
    return allocations || output_is_first_process();
}

/* Behind a wrapper script, the GPU program's file is not the one that the user named. */
static void name_unexpected_file(void) {
    char path[PATH_MAX];
    if (profile.launches && system_rank() < 0 && output_path(option_text(OPTION_STATS), path))
        log_line(LOG_WARN, OPTION_PREFIX "STATS: %s writes %s", program_invocation_short_name,
                 path);
}

static void deliver(const char *text, size_t length) {
    if (option(OPTION_STATS) == VALUE_FILE)
        name_unexpected_file();
    Output output = option(OPTION_STATS) == VALUE_FILE ? output_create(OPTION_STATS) : kept_stderr;
    Quiet quiet;
    quiet_begin(&quiet);
    /* One write, so that the reports of ranks do not interleave. */
    TEMP_FAILURE_RETRY(
        write(output_intact(&output) ? output.descriptor : log_standard_error(), text, length));
    quiet_end(&quiet);
}

static void report(void *unused) {
    (void)unused;
    if (!has_something_to_say())
        return;
    Guard guard = guard_enter();
    static char text[32 * KIB];
    Findings findings;
    findings_gather(&findings);
    FILE *out = fmemopen(text, sizeof text, "w");
    if (out) {
        (wants_json() ? format_json : format_text)(out, &findings);
        fclose(out);
        deliver(text, strlen(text));
    }
    guard_leave(guard);
}

void report_arrange(void) {
    kept_stderr = option(OPTION_STATS) == VALUE_FILE ? NO_OUTPUT : output_keep(STDERR_FILENO);
    next.__cxa_atexit(report, NULL, NULL);
}
