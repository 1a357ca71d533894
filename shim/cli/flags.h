/* umrun's command line. Each setting of options.def is a flag. */
#pragma once

#include "shim/base/common.h"

#define EXIT_USAGE 2
/* How --doctor runs its own test under the preload. */
#define SELF_TEST_FLAG "--internal-self-test"

typedef enum { ACTION_RUN, ACTION_DOCTOR, ACTION_SELF_TEST } Action;

typedef struct {
    Action action;
    char **program; /* with its arguments; the first may be null */
} Command;

/* Puts the flags into the environment and loads the settings. Exits after --help, --version and
 * any mistake. */
Command flags_parse(char **arguments);

/* "umrun: ..." on standard error. */
PRINTF_LIKE(1) void flags_say(const char *format, ...);
