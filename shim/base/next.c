#include "shim/base/next.h"

static void resolve_and_free(void *pointer) {
    next_resolve();
    next.free(pointer);
}

Next next = {.free = resolve_and_free};

static __typeof__(dlsym) *glibc_dlsym;

void next_resolve(void) {
    if (LIKELY(glibc_dlsym))
        return;
    /* From glibc 2.34 a look-up that succeeds allocates nothing, so no bootstrap pool is needed. */
    glibc_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
#define NEXT(name) next.name = glibc_dlsym(RTLD_NEXT, #name);
#include "shim/base/next.def"
#undef NEXT
}

void *next_symbol(void *handle, const char *name) {
    /* volatile forbids a tail call, which would let glibc see another caller. */
    void *volatile symbol = glibc_dlsym(handle, name);
    return symbol;
}

void *next_loaded(const char *library) {
    __typeof__(dlopen) *glibc_dlopen = dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.34");
    return glibc_dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}
