#include "shim/cli/environment.h"

#include "shim/cli/flags.h"
#include "shim/observe/output.h"
#include "shim/process/start_rule.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libumshim.so"

static bool set_joined(const char *variable, const char *first, const char *separator,
                       const char *rest) {
    char *value = NULL;
    bool has_rest = rest && *rest;
    if (asprintf(&value, "%s%s%s", first, has_rest ? separator : "", has_rest ? rest : "") < 0)
        return false;
    bool done = setenv(variable, value, true) == 0;
    free(value);
    return done;
}

/* Two copies of the shim would each take the other for the normal heap. */
static bool put_first_in_preload(const char *library) {
    const char *given = getenv("LD_PRELOAD");
    char *entries = strdup(given ? given : "");
    char *others = entries ? calloc(strlen(entries) + 2, 1) : NULL;
    char *end = others;
    for (char *rest = entries, *entry = NULL; others && (entry = strsep(&rest, ": "));)
        if (*entry && strcmp(file_name(entry), LIBRARY) != 0)
            end = stpcpy(stpcpy(end, end == others ? "" : ":"), entry);
    bool done = others && set_joined("LD_PRELOAD", library, ":", others);
    free(entries);
    free(others);
    return done;
}

static bool preload(void) {
    char directory[PATH_MAX];
    char library[sizeof directory + sizeof LIBRARY];
    if (!realpath(THIS_PROGRAM, directory)) {
        flags_say("cannot find its own files: %s: %s", THIS_PROGRAM, strerror(errno));
        return false;
    }
    *strrchr(directory, '/') = '\0';
    snprintf(library, sizeof library, "%s/" LIBRARY, directory);
    if (access(library, R_OK)) {
        flags_say("%s: %s", library, strerror(errno));
        return false;
    }
    if (!strpbrk(directory, ": "))
        return put_first_in_preload(library);
    /* LD_PRELOAD cannot hold a space, but the search path can. */
    if (!strpbrk(directory, ":;"))
        return set_joined("LD_LIBRARY_PATH", directory, ":", getenv("LD_LIBRARY_PATH")) &&
               put_first_in_preload(LIBRARY);
    flags_say("the loader cannot preload from %s; move umshim to a path without ':' and ';'",
              directory);
    return false;
}

/* The program's children may run in other directories. */
static bool anchor_path(Option which, const char *variable) {
    const char *path = option_text(which);
    char directory[PATH_MAX];
    char escaped[2 * PATH_MAX];
    if (option(which) != VALUE_FILE || *path == '/' || starts_with(path, "~/") ||
        !getcwd(directory, sizeof directory))
        return true;
    char *end = escaped;
    for (const char *at = directory; *at; at++)
        end = mempcpy(end, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    *end = '\0';
    return set_joined(variable, escaped, "/", path);
}

bool environment_prepare(void) {
    if (option(OPTION_STATS) != OUTPUT_OFF || option(OPTION_TRACE) != OUTPUT_OFF) {
        char process[16];
        snprintf(process, sizeof process, "%d", getpid());
        setenv(FIRST_PROCESS_VARIABLE, process, true);
    }
    return anchor_path(OPTION_STATS, OPTION_PREFIX "STATS") &&
           anchor_path(OPTION_TRACE, OPTION_PREFIX "TRACE") && preload();
}
