#include "shim/hook/hook.h"

#include "cuda/driver.h"
#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/hook/process.h"
#include "shim/process/objects.h"

static void *_Atomic driver;

static void *loaded_driver(void) {
    if (!driver)
        driver = next_loaded(DRIVER_LIBRARY);
    return driver;
}

void *hook_find_original(const char *name, const void *caller) {
    process_init();
    Guard guard = guard_enter();
    void *original = next_symbol(RTLD_NEXT, name);
    Object object;
    /* A library that was opened locally has its dependencies in its own scope only. */
    if (!original && objects_find(caller, &object) && *object.path) {
        void *library = next_loaded(object.path);
        original = library ? next_symbol(library, name) : NULL;
    }
    dlerror();
    guard_leave(guard);
    return objects_is_shim(original) ? NULL : original;
}

/* Another preload may come next, but it can hand over only to a driver in the global scope. */
static void *find_in_driver(const char *name) {
    process_init();
    Guard guard = guard_enter();
    void *own = loaded_driver() ? next_symbol(driver, name) : NULL;
    bool global = own && next_symbol(RTLD_NEXT, "cuDeviceGetPCIBusId");
    void *original = global ? next_symbol(RTLD_NEXT, name) : own;
    dlerror();
    guard_leave(guard);
    return original;
}

void *hook_resolve(Hook *hook, const void *caller) {
    void *original =
        hook->of_driver ? find_in_driver(hook->name) : hook_find_original(hook->name, caller);
    hook->original = original;
    return original;
}

void *hook_required_original(Hook *hook, const void *caller) {
    void *original = hook_original(hook, caller);
    if (!original)
        log_fatal("%s was called, but no loaded library defines it", hook->name);
    return original;
}

void *hook_substitute(void *function) {
    /* By address, not by name: the driver has chosen the version and the default stream. */
    static atomic_bool listed;
    if (!listed && loaded_driver()) {
        FOR_EACH_HOOK (hook)
            if (hook->of_driver)
                hook->in_driver = next_symbol(driver, hook->name);
        dlerror();
        listed = true;
    }
    FOR_EACH_HOOK (hook)
        if (function && RELAXED_LOAD(&hook->in_driver) == function)
            return hook->replacement;
    return function;
}
