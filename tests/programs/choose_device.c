/* Allocates first, and only then chooses its GPUs. Prints how many it sees. */
#include "tests/harness/gpu.h"

#include <stdio.h>
#include <stdlib.h>

/* In choose_device.lib.c, which this is built with or linked to. */
void choose_devices(void);

int main(void) {
    unsigned *words = calloc(MIB, sizeof *words);
    int count = 0;
    choose_devices();
    gpu_start(0);
    OK(api.cuDeviceGetCount(&count));
    gpu_add_one(words, MIB, NULL);
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(words[MIB - 1], 1);
    printf("%d\n", count);
    free(words);
    return 0;
}
