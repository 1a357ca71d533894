/* The files that reports and traces go to. */
#pragma once

#include "shim/base/options.h"

#include <limits.h>
#include <sys/types.h>

/* umrun puts its process id here, so that the programs it goes on to start can tell they differ. */
#define FIRST_PROCESS_VARIABLE "_UMSHIM_FIRST_PROCESS"

/* Notes the working directory and the process, before the program can change them. */
void output_init(void);

bool output_is_first_process(void);

/* Expands %p, %r and %%. Processes never share a file: where the pattern does not tell them apart,
 * the rank or process id goes before the extension. Returns whether the process id was added. */
bool output_path(const char *pattern, char path[PATH_MAX]);

/* A descriptor that is kept while the program runs, although the program may close it. */
typedef struct {
    int descriptor;
    dev_t device;
    ino_t inode;
} Output;

#define NO_OUTPUT ((Output){.descriptor = -1})

/* Keeps a copy of `descriptor`, away from the low numbers that programs count on. */
Output output_keep(int descriptor);

/* Creates the file that a setting names; says why if it cannot. */
Output output_create(Option setting);

/* Whether the descriptor is still the file that was kept. */
bool output_intact(const Output *output);
