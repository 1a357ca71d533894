/* What the machine and the job launcher allow this process. */
#pragma once

#include "shim/base/common.h"

/* The tightest memory limit of the process's control groups, or SIZE_MAX. */
size_t system_cgroup_limit(void);

/* Physical memory, within that limit. */
size_t system_usable_memory(void);

/* What could be allocated and touched now. */
size_t system_available_memory(void);

unsigned system_cpu_count(void);

/* As the MPI launcher or Slurm tells it; -1 without one. */
int system_rank(void);
int system_local_rank(void);

/* The job's processes on this node; at least 1. */
unsigned system_local_ranks(void);
