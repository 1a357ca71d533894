#include "shim/hook/process.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/driver/session.h"
#include "shim/fork/fork.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/small_heap.h"
#include "shim/observe/output.h"
#include "shim/observe/profile.h"
#include "shim/observe/trace.h"
#include "shim/process/objects.h"
#include "shim/process/replacements.h"
#include "shim/report/report.h"

#include <sys/auxv.h>
#include <sys/resource.h>

_Atomic size_t process_small_below, process_new_small_below;
bool process_active, process_operators_standard;
void *(*process_realloc)(void *pointer, size_t size) = realloc;

static bool initialized;
static atomic_bool address_space_limited;

void process_apply_settings(void) {
    /* A profile counts the small requests too, and under a limit one may fail for idle memory. */
    size_t threshold = profile_enabled || address_space_limited ? 0 : option(OPTION_THRESHOLD);
    process_small_below = process_active ? threshold : SIZE_MAX;
    process_new_small_below = process_operators_standard ? process_small_below : 0;
}

void process_note_growth(void) {
    struct rlimit all = {RLIM_INFINITY};
    struct rlimit data = {RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &all);
    getrlimit(RLIMIT_DATA, &data);
    address_space_limited = all.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY;
    process_apply_settings();
}

static void complain(const ErrorText *complaint) {
    log_line(LOG_WARN, "%s (ignored)", complaint->text);
}

static bool is_excluded(void) {
    const char *names = option_text(OPTION_EXCLUDE);
    char path[PATH_MAX] = "";
    return *names && (values_names_match(names, (const char *)getauxval(AT_EXECFN)) ||
                      (realpath(THIS_PROGRAM, path) && values_names_match(names, path)));
}

static void read_settings(void) {
    log_note_standard_error();
    options_load(complain);
    objects_init();
    process_realloc = next_symbol(RTLD_DEFAULT, "realloc");
    process_active = option(OPTION_MEMORY) != WANT_OFF && !is_excluded();
    if (!process_active)
        return;
    profile_enabled = option(OPTION_STATS) != OUTPUT_OFF || trace_enabled();
    if (profile_enabled)
        output_init();
    if (option(OPTION_REACH) != REACH_OFF)
        small_heap_take_below(option(OPTION_THRESHOLD));
    process_operators_standard =
        process_realloc == realloc && replacements_operators_are_standard();
    /* Every registration comes through the shim's hook, which calls this first. */
    next.__register_atfork(fork_prepare, fork_parent, fork_child, NULL);
}

void process_init(void) {
    if (LIKELY(initialized))
        return;
    next_resolve();
    address_init();
    /* The loader, and a program's preinit functions, run before there is an environment. */
    if (!environ)
        return;
    initialized = true;
    Guard guard = guard_enter();
    read_settings();
    process_apply_settings();
    guard_leave(guard);
}

__attribute__((constructor)) static void process_start(void) {
    process_init();
    if (!process_active)
        return;
    session_loaded();
    if (trace_enabled() && output_is_first_process())
        trace_open();
    if (option(OPTION_STATS) != OUTPUT_OFF)
        report_arrange();
}

/* GCC's AddressSanitizer refuses to start behind another preload. It works here, as the next
 * allocator. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
