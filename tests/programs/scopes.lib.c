/* For plugin_host local: dlsym and dlopen must see this library as their caller. */
#include "tests/harness/gpu.h"

#include <dlfcn.h>

int run(void);
int only_here(void);

int only_here(void) {
    return 0;
}

int run(void) {
    CHECK(dlsym(RTLD_DEFAULT, "only_here") == only_here);
    CHECK(!dlsym(RTLD_NEXT, "only_here") && dlerror());
    CHECK(dlsym(RTLD_NEXT, "getpid") && !dlerror());
    CHECK(dlopen("$ORIGIN/choose_device.lib.so", RTLD_NOW));
    /* The shim's hooks must not make an absent library seem present. */
    CHECK(!dlsym(RTLD_DEFAULT, "cuInit") && dlerror());
    CHECK(!dlsym(dlopen(NULL, RTLD_NOW), "cuInit") && dlerror());
    CHECK(!dlsym(RTLD_DEFAULT, "acc_copyin") && dlerror());
    CHECK(!dlsym(dlopen(NULL, RTLD_NOW), "acc_copyin") && dlerror());
    CHECK(!dlsym(dlopen("libm.so.6", RTLD_NOW), "cuInit"));
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(dlsym(driver, "cuInit") && !dlerror());
    return 0;
}
