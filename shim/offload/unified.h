/* Programs that declare `requires unified_shared_memory`, and so may hand a kernel anything. */
#pragma once

#include "shim/offload/runtime.h"

/* The runtime that runs such a program's regions with the shim's help, or null. */
extern HIDDEN const Runtime *_Atomic unified_runtime;

void unified_begin(const Runtime *runtime);

/* Null if kernels reach all that the shim can give them, and otherwise why not. */
const char *unified_obstacle(void);

/* Whether a kernel will reach `address`, which the program hands it. */
bool unified_reaches(uintptr_t address);
