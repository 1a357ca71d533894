#include "shim/cli/assumptions.h"

#include "cuda/driver.h"
#include "shim/base/common.h"
#include "shim/cli/probe.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough for the shim to leave the clearing to the driver. */
#define BYTES (16 * MIB)
#define WORDS ((unsigned)(BYTES / sizeof(unsigned)))

typedef CUresult Copy(void *to, const void *from, size_t bytes);

static unsigned *words;
static CUdevice own_device;

static bool new_memory_is_zero(void) {
    words = calloc(WORDS, sizeof *words);
    /* Or the compiler would answer for calloc. */
    const volatile unsigned *read = words;
    for (unsigned i = 0; words && i < WORDS; i++)
        if (read[i])
            return false;
    return words;
}

/* Before any kernel has named the heap, the shim copies only what the page table shows. */
static bool child_gets_a_copy(unsigned first) {
    int status = 0;
    pid_t child = fork();
    if (!child)
        _exit(!probe_counts_from(words, WORDS, first));
    return child > 0 && waitpid(child, &status, 0) == child && !status;
}

static bool cpu_writes_reach_a_child(void) {
    probe_fill(words, WORDS, 1);
    return child_gets_a_copy(1);
}

static bool copies_take_it_as_the_hosts(void) {
    CUresult (*allocate)(void **, size_t) = probe_call("cuMemAlloc_v2");
    Copy *copy = probe_call("cuMemcpy");
    void *device = NULL;
    if (allocate(&device, BYTES) || copy(device, words, BYTES))
        return false;
    probe_fill(words, WORDS, 9);
    return !copy(words, device, BYTES) && probe_counts_from(words, WORDS, 1);
}

static bool gpu_writes_reach_a_child(void) {
    return !probe_add_one(words, WORDS) && child_gets_a_copy(2);
}

static bool reused_memory_keeps_its_writes(void) {
    if (probe_add_one(words, WORDS))
        return false;
    free(words);
    if (!(words = malloc(BYTES)))
        return false;
    probe_fill(words, WORDS, 5);
    return !probe_add_one(words, WORDS) && probe_counts_from(words, WORDS, 6);
}

static bool it_survives_a_reset(void) {
    CUresult (*reset)(CUdevice) = probe_call("cuDevicePrimaryCtxReset_v2");
    return !probe_add_one(words, WORDS) && !reset(own_device) && probe_counts_from(words, WORDS, 7);
}

const char *assumptions_find_broken(CUdevice device) {
    /* Each goes on with the array as the one before has left it. */
    static const struct {
        bool (*holds)(void);
        const char *failure;
    } assumptions[] = {
        {new_memory_is_zero, "calloc does not read as zero"},
        {cpu_writes_reach_a_child, "a forked child lacks what the CPU wrote"},
        {copies_take_it_as_the_hosts, "a copy to the GPU and back goes wrong"},
        {gpu_writes_reach_a_child, "a forked child lacks what a kernel wrote"},
        {reused_memory_keeps_its_writes, "a block that is used again loses writes"},
        {it_survives_a_reset, "its data does not survive a reset of the device"},
    };
    own_device = device;
    for (size_t i = 0; i < COUNT_OF(assumptions); i++)
        if (!assumptions[i].holds())
            return assumptions[i].failure;
    return NULL;
}
