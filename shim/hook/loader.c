/* dlsym, dlopen and dlclose. The CUDA runtimes find the driver's functions through dlsym alone. */
#include "shim/base/next.h"
#include "shim/gpu/windows.h"
#include "shim/hook/deepbind.h"
#include "shim/hook/hook.h"
#include "shim/hook/process.h"

/* loader_entry.S jumps to what these return. */
void *loader_route_dlsym(void *handle, const char *name, const void *caller);
void *loader_route_dlopen(const char *path, int flags, const void *caller);

static Hook *hook_named(const char *name) {
    static const char *const families[] = {"cu",    "acc_", "omp_", "GOACC_",
                                           "GOMP_", "_Zn",  "_Zd",  NULL};
    if (!name || !starts_with_any(name, families))
        return NULL;
    FOR_EACH_HOOK (hook)
        if (!strcmp(hook->name, name))
            return hook;
    return NULL;
}

/* Fails, and sets dlerror, as the look-up would without the shim. */
static void *find_nothing(void *handle, const char *name) {
    (void)handle;
    next_symbol(RTLD_NEXT, name);
    return NULL;
}

static void *find_in_library(void *handle, const char *name) {
    Hook *hook = hook_named(name);
    if (!hook->of_driver) {
        bool only_ours =
            next_symbol(handle, name) == hook->replacement && !next_symbol(RTLD_NEXT, name);
        return only_ours ? NULL : next_symbol(handle, name);
    }
    hook_original(hook, NULL);
    hook_substitute(NULL); /* Its look-ups must not come after the program's, for dlerror's sake. */
    void *volatile found = next.dlsym(handle, name);
    if (found == hook->replacement)
        return hook->original ? found : find_nothing(handle, name);
    /* Another preload's dlsym may have put its own wrapper in place of the driver's function. */
    bool wrapped =
        found && found != hook->in_driver && next_symbol(handle, name) == hook->in_driver;
    if (!process_active)
        return found;
    if (wrapped)
        hook->original = found;
    return wrapped ? hook->replacement : hook_substitute(found);
}

void *loader_route_dlsym(void *handle, const char *name, const void *caller) {
    process_init();
    Hook *hook = hook_named(name);
    if (!hook)
        return next.dlsym;
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return find_in_library;
    /* The shim exports the name whether or not anything stands behind it. */
    bool only_ours = !hook_original(hook, caller) && hook_is_ours(next_symbol(RTLD_DEFAULT, name));
    return only_ours ? (void *)find_nothing : (void *)next.dlsym;
}

void *loader_route_dlopen(const char *path, int flags, const void *caller) {
    (void)path, (void)caller;
    process_init();
    if (flags & RTLD_DEEPBIND && process_active)
        deepbind_redirect_glibc();
    return next.dlopen;
}

EXPORT int dlclose(void *handle) {
    next_resolve();
    int result = next.dlclose(handle);
    windows_expire_unloaded();
    return result;
}
