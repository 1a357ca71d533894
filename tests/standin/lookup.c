/* cuGetProcAddress. What it returns is the stand-in's own function, whatever is preloaded. */
#include "tests/standin/core.h"

#include <dlfcn.h>
#include <stdio.h>

#if STANDIN_VERSION >= 11030

#define PER_THREAD_FLAG 2

/* The calls whose second version came after CUDA 4.0. */
static int second_version_since(const char *name) {
    static const struct {
        const char *name;
        int since;
    } later[] = {
        {"cuGetProcAddress", 12000},
        {"cuMemPrefetchAsync", 12020},
        {"cuMemAdvise", 12020},
        {"cuLaunchHostFunc", 13020},
        {"cuDevicePrimaryCtxReset", 11000},
        {"cuDevicePrimaryCtxRelease", 11000},
        {"cuCtxSynchronize", 13000},
        {"cuMemcpyBatchAsync", 13000},
        {"cuMemcpy3DBatchAsync", 13000},
    };
    for (size_t i = 0; i < COUNT_OF(later); i++)
        if (!strcmp(name, later[i].name))
            return later[i].since;
    return 0;
}

static void *own_symbol(const char *name, const char *version, const char *suffix) {
    void *(*unhooked_dlsym)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s%s%s", name, version, suffix);
    return unhooked_dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), symbol);
}

static CUresult look_up(const char *name, void **function, int version, uint64_t flags) {
    static const char *const suffixes[] = {"_ptsz", "_ptds", ""};
    if (version > STANDIN_VERSION)
        return CUDA_ERROR_INVALID_VALUE;
    bool second = version >= second_version_since(name) && own_symbol(name, "_v2", "");
    *function = NULL;
    for (size_t i = flags == PER_THREAD_FLAG ? 0 : 2; !*function && *name && i < COUNT_OF(suffixes);
         i++)
        *function = own_symbol(name, second ? "_v2" : "", suffixes[i]);
    return CUDA_SUCCESS;
}

API(cuGetProcAddress, (const char *name, void **function, int version, uint64_t flags)) {
    return look_up(name, function, version, flags);
}

API(cuGetProcAddress_v2,
    (const char *name, void **function, int version, uint64_t flags, int *status)) {
    CUresult error = look_up(name, function, version, flags);
    if (status && !error)
        *status = *function == NULL;
    return error;
}

#endif
