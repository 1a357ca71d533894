/* Runs GCC's offloaded regions, each in an address space of its own, as a GPU has. */
#pragma once

#include "tests/standin/streams.h"

bool regions_run(Work *work);
