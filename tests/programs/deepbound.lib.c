/* For plugin_host deepbind. */
#include "tests/harness/gpu.h"

#include <dlfcn.h>
#include <malloc.h>

int run(void *(*allocate)(size_t size));
int whose_symbol(void);

int whose_symbol(void) {
    return 'p';
}

int run(void *(*allocate)(size_t size)) {
    int (*kind)(const void *pointer) = dlsym(RTLD_DEFAULT, "umshim_kind");
    CHECK_EQUAL(whose_symbol(), 'p');
    gpu_start(0);
    char *handed = memset(allocate(8 * MIB), 1, 8 * MIB);
    CHECK(kind(handed) > 1 && malloc_usable_size(handed) >= 8 * MIB);

    /* Its copies must be hooked too. */
    void *device = gpu_allocate(8 * MIB);
    OK(api.cuMemcpyHtoDAsync(device, handed, 8 * MIB, NULL));
    memset(handed, 2, 8 * MIB);
    OK(api.cuMemcpyDtoHAsync(handed, device, 8 * MIB, NULL));
    CHECK_EQUAL(handed[8 * MIB - 1], 1);

    free(realloc(realloc(handed, 40 * MIB), 100));
    free(allocate(MIB));
    free(realloc(malloc(100), MIB));
    return 0;
}
