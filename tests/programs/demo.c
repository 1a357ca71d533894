/* An ordinary program that hands malloc memory to a kernel. It knows nothing of the shim. */
#include "tests/harness/gpu.h"

#include <stdio.h>
#include <stdlib.h>

#define COUNT 1000000

int main(void) {
    unsigned *words = malloc(COUNT * sizeof *words);
    CHECK(words);
    for (unsigned i = 0; i < COUNT; i++)
        words[i] = i;
    gpu_start(0);
    gpu_add_one(words, COUNT, NULL);
    CUresult error = api.cuCtxSynchronize();
    unsigned right = 0;
    for (unsigned i = 0; !error && i < COUNT; i++)
        right += words[i] == i + 1;
    if (error)
        printf("the kernel failed with CUDA error %d\n", error);
    else
        printf("the kernel got %u of %u numbers in malloc memory right\n", right, COUNT);
    free(words);
    return right != COUNT;
}
