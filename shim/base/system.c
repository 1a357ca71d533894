#include "shim/base/system.h"

#include "shim/base/lines.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *marker; /* in /proc/self/cgroup, just before the group's path */
    const char *root, *limit_file, *usage_file, *reclaimable_label;
} CgroupVersion;

static const CgroupVersion cgroup_versions[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "total_inactive_file "},
};

typedef struct {
    size_t limit, room;
} CgroupMemory;

static size_t read_group(const CgroupVersion *version, const char *group, const char *file,
                         const char *label, size_t otherwise) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/%s", version->root, group, file);
    return lines_number(path, label, otherwise);
}

static void apply_group(const CgroupVersion *version, const char *group, CgroupMemory *memory) {
    size_t limit = read_group(version, group, version->limit_file, "", SIZE_MAX);
    if (limit > (size_t)1 << 60) /* Version 1 writes "no limit" as a huge number. */
        return;
    size_t used = read_group(version, group, version->usage_file, "", 0);
    used -=
        size_min(used, read_group(version, group, "memory.stat", version->reclaimable_label, 0));
    memory->limit = size_min(memory->limit, limit);
    memory->room = size_min(memory->room, limit - size_min(limit, used));
}

/* Slurm sets the limit on a parent of the process's own group, so walk up to the root. */
static bool apply_hierarchy(char *line, void *memory) {
    for (size_t i = 0; i < COUNT_OF(cgroup_versions); i++) {
        const CgroupVersion *version = &cgroup_versions[i];
        char *group = strchr(line, ':');
        if (!group || !starts_with(group, version->marker))
            continue;
        group += strlen(version->marker);
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            apply_group(version, group, memory);
        }
    }
    return true;
}

static CgroupMemory cgroup_memory(void) {
    CgroupMemory memory = {SIZE_MAX, SIZE_MAX};
    lines_each("/proc/self/cgroup", apply_hierarchy, &memory);
    return memory;
}

size_t system_cgroup_limit(void) {
    return cgroup_memory().limit;
}

size_t system_usable_memory(void) {
    static _Atomic size_t usable;
    if (!usable)
        usable = size_min((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize(),
                          system_cgroup_limit());
    return usable;
}

size_t system_available_memory(void) {
    size_t available = lines_number("/proc/meminfo", "MemAvailable:", SIZE_MAX / KIB) * KIB;
    return size_min(available, cgroup_memory().room);
}

unsigned system_cpu_count(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (unsigned)CPU_COUNT(&cpus);
}

/* MPI's own variables come first: mpirun's ranks inherit Slurm's from the batch step. */
static int first_number(const char *const *names) {
    for (; *names; names++) {
        const char *text = secure_getenv(*names);
        if (text && *text >= '0' && *text <= '9')
            return (int)size_min(strtoul(text, NULL, 10), INT_MAX);
    }
    return -1;
}

int system_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK",
                                        "MV2_COMM_WORLD_RANK",
                                        "PMIX_RANK",
                                        "PMI_RANK",
                                        "PALS_RANKID",
                                        "RANK",
                                        "SLURM_PROCID",
                                        NULL};
    return first_number(names);
}

int system_local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK",
                                        "MV2_COMM_WORLD_LOCAL_RANK",
                                        "MPI_LOCALRANKID",
                                        "PALS_LOCAL_RANKID",
                                        "LOCAL_RANK",
                                        "SLURM_LOCALID",
                                        NULL};
    return first_number(names);
}

unsigned system_local_ranks(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "MV2_COMM_WORLD_LOCAL_SIZE",
                                        "MPI_LOCALNRANKS",
                                        "PALS_LOCAL_SIZE",
                                        "LOCAL_WORLD_SIZE",
                                        "SLURM_STEP_TASKS_PER_NODE",
                                        NULL};
    int count = first_number(names);
    return count > 0 ? (unsigned)count : 1;
}
