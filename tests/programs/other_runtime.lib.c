/* For plugin_host local: an OpenACC runtime that is not libgomp, and a caller of it. */
#include "shim/api/umshim.h"

#include <stdlib.h>

void *acc_copyin(void *host, size_t bytes);
int run(void);

static char device_copy;

void *acc_copyin(void *host, size_t bytes) {
    return host && bytes ? &device_copy : NULL;
}

int run(void) {
    void *block = malloc(1 << 20);
    int right =
        umshim_kind(block) > UMSHIM_KIND_UNREGISTERED && acc_copyin(block, 1 << 20) == &device_copy;
    free(block);
    return !right;
}
