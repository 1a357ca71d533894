#include "shim/hook/bindings.h"

#include "shim/base/guard.h"
#include "shim/base/next.h"
#include "shim/process/objects.h"

/* Never changed or freed, so that it is read without a lock. The latest comes first. */
struct Binding {
    uintptr_t caller; /* the start of its object */
    void *function;
    size_t closes;
    Binding *next;
};

static atomic_size_t closes_begun, closes_ended;

static void *find_through(const char *path, const char *name) {
    void *library = *path ? next_loaded(path) : NULL;
    if (!library)
        return NULL;
    void *function = next_symbol(library, name);
    next.dlclose(library);
    return objects_is_shim(function) ? NULL : function;
}

static void *find(const char *name, const void *caller, bool anywhere) {
    Guard guard = guard_enter();
    Object object;
    char path[PATH_MAX];
    void *function = next_symbol(RTLD_NEXT, name);
    if (!function && objects_find(caller, &object))
        function = find_through(object.path, name);
    for (size_t i = 0; !function && anywhere && objects_path_at(i, path); i++)
        function = find_through(path, name);
    dlerror();
    guard_leave(guard);
    return function;
}

void *bindings_find(const char *name, const void *caller) {
    return find(name, caller, false);
}

void *bindings_resolve(Bindings *bindings, const char *name, const void *caller) {
    Object object = {0};
    objects_find(caller, &object);
    size_t ended = closes_ended;
    size_t begun = closes_begun;
    for (const Binding *each = *bindings; each && each->closes == begun; each = each->next)
        if (each->caller == object.span.start)
            return each->function;
    void *function = find(name, caller, true);
    Binding *binding = function && begun == ended ? next.malloc(sizeof *binding) : NULL;
    if (!binding)
        return function;
    *binding = (Binding){object.span.start, function, begun, *bindings};
    while (!atomic_compare_exchange_weak(bindings, &binding->next, binding))
        continue;
    return function;
}

int bindings_close(void *library) {
    closes_begun++;
    int result = next.dlclose(library);
    closes_ended++;
    return result;
}
