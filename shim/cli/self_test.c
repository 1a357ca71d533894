#include "shim/cli/self_test.h"

#include "cuda/driver.h"
#include "shim/api/umshim.h"
#include "shim/base/options.h"
#include "shim/base/units.h"
#include "shim/cli/assumptions.h"
#include "shim/cli/probe.h"
#include "shim/heap/arena.h"
#include "shim/kinds/choice.h"

#include <stdio.h>
#include <stdlib.h>

static int check(const Gpus *gpus, unsigned *words, unsigned count) {
    const char *kind = kind_infos[chosen.kind].name;
    if (umshim_kind(words) != kind_infos[chosen.kind].api_value) {
        printf(SELF_TEST_LABEL "FAILED: malloc did not return %s memory\n", kind);
        if (option(OPTION_PIN_LIMIT) <= ARENA_CHUNK_CAPACITY + 2 * GRANULE)
            printf("%*s" OPTION_PREFIX "PIN_LIMIT is %s, too low for the first block; try 1G\n",
                   (int)strlen(SELF_TEST_LABEL), "", units_format(option(OPTION_PIN_LIMIT)).text);
        return EXIT_FAILURE;
    }
    CUdevice device = gpus_own_device(gpus);
    bool demand_paged = kind_is(chosen.kind, DEMAND_PAGED);
    CUresult error = probe_start(device);
    const char *broken = !error && demand_paged ? assumptions_find_broken(device) : NULL;
    if (broken) {
        printf(SELF_TEST_LABEL "FAILED: with %s memory %s; set UMSHIM_MEMORY=%s\n", kind, broken,
               kind_infos[chosen.host_kind].name);
        return EXIT_FAILURE;
    }
    probe_fill(words, count, 0);
    /* The last of those has reset the device. */
    error = error || !demand_paged ? error : probe_start(device);
    error = error ? error : probe_add_one(words, count);
    if (error || !probe_counts_from(words, count, 1)) {
        printf(SELF_TEST_LABEL "FAILED: a kernel on %s memory gave %s\n", kind,
               error ? driver_error_name(error) : "a wrong result");
        return EXIT_FAILURE;
    }
    printf(SELF_TEST_LABEL "passed: a kernel read and wrote %s memory from malloc\n", kind);
    if (demand_paged)
        printf("%*sand that memory is right after calloc, copies, forks, reuse and a reset\n",
               (int)strlen(SELF_TEST_LABEL), "");
    return EXIT_SUCCESS;
}

int self_test_run(void) {
    Gpus gpus;
    ErrorText obstacle = {"the library was not loaded"};
    CUresult (*init)(unsigned) = umshim_active() ? probe_call("cuInit") : NULL;
    if (!init || init(0) || !gpus_start(&gpus, &obstacle) || !choice_make(&gpus, &obstacle)) {
        printf(SELF_TEST_LABEL "FAILED: %s\n", obstacle.text);
        return EXIT_FAILURE;
    }
    /* The test stays small, whatever sizes the job is set to take. */
    umshim_set("threshold", "");
    umshim_set("max_size", "");
    unsigned *words = malloc(MIB);
    int status = check(&gpus, words, MIB / sizeof *words);
    free(words);
    return status;
}
