/* Brackets the shim's own writes. A closed pipe, or a limit on file sizes, then makes them fail
 * rather than kill the program. */
#pragma once

#include <signal.h>

typedef struct {
    sigset_t mask, pending;
} Quiet;

void quiet_begin(Quiet *quiet);
void quiet_end(const Quiet *quiet);
