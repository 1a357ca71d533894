#include "shim/offload/runtime.h"

#include "shim/base/next.h"
#include "shim/process/objects.h"

static bool load(const Runtime *runtime, const char *path) {
    void *library = library_is(path, runtime->library) ? next_loaded(path) : NULL;
    return library && runtime->load(library);
}

bool runtime_owns(Runtime *runtime, const void *function) {
    Object object;
    /* Threads that race here store the same values. */
    if (!runtime->code_end && objects_find(function, &object) && load(runtime, object.path)) {
        runtime->code_start = object.span.start;
        runtime->code_end = object.span.end;
    }
    uintptr_t end = runtime->code_end;
    return end && span_holds((Span){runtime->code_start, end}, (uintptr_t)function);
}
