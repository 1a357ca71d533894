/* Another tool in LD_PRELOAD. It wraps malloc, dlsym and a driver call, and says what it saw. */
#include "cuda/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t mallocs, lookups, launches;

typedef CUresult Launch(CUfunction kernel, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void **parameters, void **extra);
static Launch *real_launch;

static CUresult count_launch(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                             unsigned by, unsigned bz, unsigned shared, CUstream stream,
                             void **parameters, void **extra) {
    launches++;
    return real_launch(kernel, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

void *dlsym(void *restrict handle, const char *restrict name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *found = real(handle, name);
    lookups++;
    if (strcmp(name, "cuLaunchKernel") != 0)
        return found;
    real_launch = found;
    return count_launch;
}

void *malloc(size_t size) {
    static void *(*real)(size_t);
    if (!real)
        real = dlsym(RTLD_NEXT, "malloc");
    mallocs++;
    return real(size);
}

__attribute__((destructor)) static void say(void) {
    if (launches)
        printf("saw %s, %s and %zu launch\n", mallocs ? "malloc" : "nothing",
               lookups ? "dlsym" : "nothing", launches);
}
