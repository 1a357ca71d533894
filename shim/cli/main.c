/* The program that umrun is a link to. A shell script would change the environment and the signal
 * mask that it hands on. */
#include "shim/base/next.h"
#include "shim/base/options.h"
#include "shim/cli/doctor.h"
#include "shim/cli/environment.h"
#include "shim/cli/flags.h"
#include "shim/cli/self_test.h"
#include "shim/cli/target.h"
#include "shim/process/objects.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static void explain_silence(const char *program) {
    if (option(OPTION_STATS) == OUTPUT_OFF && option(OPTION_TRACE) == OUTPUT_OFF)
        return;
    if (option(OPTION_MEMORY) == WANT_OFF)
        flags_say("there will be no report or trace: UMSHIM_MEMORY is off");
    else if (values_names_match(option_text(OPTION_EXCLUDE), program))
        flags_say("there will be no report or trace of %s: it is in UMSHIM_EXCLUDE", program);
}

static int run(char **program) {
    char path[PATH_MAX];
    if (!*program) {
        flags_say("no program given; see umrun --help");
        return EXIT_USAGE;
    }
    explain_silence(*program);
    bool found = target_find(*program, path);
    const char *obstacle = found ? target_obstacle(path) : NULL;
    if (obstacle)
        flags_say("%s %s and cannot be shimmed; it runs with the normal heap", path, obstacle);
    /* A static program's children can still be shimmed, but a 32-bit loader would only complain. */
    if (found && image_class(path) != ELFCLASS32 && !environment_prepare())
        return EXIT_CANNOT_RUN;
    execvp(*program, program);
    int error = errno;
    bool is_here = error == ENOENT && !strchr(*program, '/') && !access(*program, X_OK);
    flags_say("%s: %s%s", *program, strerror(error),
              is_here ? " (it is not in PATH; put ./ before it)" : "");
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int main(int count, char **arguments) {
    next_resolve();
    objects_init();
    Command command = flags_parse(arguments + (count > 0));
    if (command.action == ACTION_SELF_TEST)
        return self_test_run();
    return command.action == ACTION_DOCTOR ? doctor_run(*command.program) : run(command.program);
}
