/* dlsym, dlopen and dlclose. The CUDA runtimes find the driver's functions through dlsym alone. */
#include "shim/base/guard.h"
#include "shim/base/next.h"
#include "shim/blocks/contents.h"
#include "shim/driver/session.h"
#include "shim/hook/glibc_direct.h"
#include "shim/hook/hook.h"
#include "shim/hook/process.h"
#include "shim/kinds/choice.h"
#include "shim/process/dma.h"
#include "shim/process/loader_lock.h"
#include "shim/process/objects.h"
#include "shim/process/replacements.h"

/* jump_entry.S jumps to what these return. */
void *route_dlsym(void *handle, const char *name, const void *caller);
void *route_dlopen(const char *path, int flags, const void *caller);

static Hook *hook_named(const char *name) {
    static const char *const families[] = {"cu",     "acc_", "omp_", "GOACC_", "GOMP_",
                                           "__tgt_", "_Zn",  "_Zd",  NULL};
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

/* For a handle that may be the program's own, whose scope holds the shim. */
static void *find_unless_only_ours(void *handle, const char *name) {
    bool only_ours = objects_is_shim(next_symbol(handle, name)) && !next_symbol(RTLD_NEXT, name);
    return only_ours ? NULL : next_symbol(handle, name);
}

static void *find_in_driver(void *handle, const char *name) {
    Hook *hook = hook_named(name);
    hook_driver_original(hook);
    hook_substitute(NULL); /* Its look-ups must not come after the program's, for dlerror's sake. */
    void *volatile found = next.dlsym(handle, name);
    if (found == hook->replacement)
        return hook->original ? found : find_nothing(handle, name);
    if (!found || !process_active)
        return found;
    /* Another preload may have put its own wrapper in place of the driver's function. */
    if (found == hook->in_driver ||
        (next_symbol(handle, name) != hook->in_driver && !objects_is_tool(found)))
        return hook_substitute(found);
    hook->original = found;
    return hook->replacement;
}

static void *find_after_shim(void *handle, const char *name) {
    (void)handle;
    return next_symbol(RTLD_NEXT, name);
}

/* ncu answers a dlopen of the driver with the first library that defines its functions. */
static bool mistakes_shim_for_driver(const void *handle, const char *name) {
    return handle != RTLD_DEFAULT && handle != RTLD_NEXT && name && starts_with(name, "cu") &&
           objects_include_tool() && objects_is_shim(((const struct link_map *)handle)->l_ld);
}

/* Code that a hook hands over to must be given the driver's function, or the two would loop. */
static bool is_handed_over_to(Hook *hook, const void *caller) {
    Object object;
    return objects_is_tool(caller) ||
           (objects_find(caller, &object) &&
            span_holds(object.span, (uintptr_t)hook_driver_original(hook)));
}

static void *find_allocator_function(void *handle, const char *name) {
    return glibc_direct_substitute(next.dlsym(handle, name));
}

void *route_dlsym(void *handle, const char *name, const void *caller) {
    process_init();
    bool has_handle = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
    if (has_handle && name && process_active && glibc_direct_replaces(name))
        return find_allocator_function;
    Hook *hook = hook_named(name);
    if (!hook)
        return mistakes_shim_for_driver(handle, name) ? (void *)find_after_shim
                                                      : (void *)next.dlsym;
    if (has_handle) {
        if (!hook->of_driver)
            return find_unless_only_ours;
        return is_handed_over_to(hook, caller) ? (void *)next.dlsym : (void *)find_in_driver;
    }
    /* The shim exports the name whether or not anything stands behind it. */
    void *original = hook->of_driver ? hook_driver_original(hook) : bindings_find(name, caller);
    bool only_ours = !original && objects_is_shim(next_symbol(RTLD_DEFAULT, name));
    return only_ours ? (void *)find_nothing : (void *)next.dlsym;
}

void *route_dlopen(const char *path, int flags, const void *caller) {
    (void)caller;
    process_init();
    if (session_running() && chosen.has_rdma && path)
        dma_note_opening(path);
    if (!guard_depth)
        loader_lock_note_open();
    if (flags & RTLD_DEEPBIND && process_active) {
        glibc_direct_redirect();
        contents_lose_track(); /* Its copies may go unseen. */
    }
    replacements_before_open();
    return next.dlopen;
}

EXPORT int dlclose(void *handle) {
    next_resolve();
    return bindings_close(handle);
}
