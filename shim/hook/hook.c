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

/* Another preload may come next, but it can hand over only to a driver in the global scope. */
void *hook_resolve_in_driver(Hook *hook) {
    const char *name = hook->name;
    process_init();
    Guard guard = guard_enter();
    void *own = loaded_driver() ? next_symbol(driver, name) : NULL;
    bool global = own && next_symbol(RTLD_NEXT, "cuDeviceGetPCIBusId");
    void *original = global ? next_symbol(RTLD_NEXT, name) : own;
    dlerror();
    guard_leave(guard);
    hook->original = original;
    return original;
}

void *hook_resolve(Hook *hook, const void *caller) {
    process_init();
    bool first = !hook->bindings;
    void *original = bindings_resolve(&hook->bindings, hook->name, caller);
    Object object;
    if (!original)
        log_fatal("%s was called, but no loaded library defines it", hook->name);
    if (first && objects_find(original, &object) && objects_is_permanent(&object))
        hook->original = original;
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
