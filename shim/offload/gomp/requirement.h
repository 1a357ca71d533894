/* libgomp offers no GPU without HMM to a program that requires unified shared memory, and silently
 * runs it on the CPU. The shim takes the requirement over, and leaves on the CPU only what might
 * not be right elsewhere. */
#pragma once

#include "shim/offload/gomp/library.h"

/* libgomp's device number for a region that is to run on the host. */
#define GOMP_ON_HOST (-2)

/* Before libgomp is given an offload image. */
void requirement_take_over(unsigned version, void *const *host_table, void *image);

/* For a region of such a program. Says, once, why not. */
bool requirement_allows_gpu(const Clauses *clauses);
