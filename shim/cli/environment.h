/* The environment that a program needs to run under the shim. */
#pragma once

#include <stdbool.h>

/* Puts the library that lies beside this program first in LD_PRELOAD. Says why if it cannot. */
bool environment_prepare(void);
