/* Prints the kind of an array, and of one that is made after a kernel has used that. Its variants
 * differ in a function that they import. */
#include "shim/api/umshim.h"
#include "tests/harness/gpu.h"

#include <stdio.h>
#include <stdlib.h>

__attribute__((used)) static const char camera[] = "/dev/video0";

#ifdef IMPORT
__attribute__((weak)) void IMPORT(void);
#endif

int main(void) {
#ifdef IMPORT
    CHECK(!IMPORT);
#endif
    gpu_start(0);
    unsigned *first = calloc(1, 4 * MIB);
    gpu_add_one(first, 1, NULL);
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(*first, 1);
    void *second = malloc(4 * MIB);
    printf("%d %d\n", umshim_kind(first), umshim_kind(second));
    free(second);
    free(first);
    return 0;
}
