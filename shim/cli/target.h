/* The program that umrun is asked to run. */
#pragma once

#include "shim/process/start_rule.h"

#include <limits.h>

/* Searches PATH as execvp does. Leaves errno set if it fails. */
bool target_find(const char *name, char path[PATH_MAX]);

/* Why the loader will not preload into it, as "is ..."; or null. */
const char *target_obstacle(const char *path);

/* When CUDA would start in it. Runs none of its code. */
StartRule target_judge(const char *path);

/* For the program that was judged last. */
bool target_uses_nvidia_openacc(void);
