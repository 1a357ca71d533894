#include "shim/hook/glibc_direct.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/hook/allocate.h"
#include "shim/process/objects.h"
#include "shim/process/symbols.h"

#include <gnu/lib-names.h>

/* Such code's own blocks come from glibc, even where the program has another allocator. */
typedef struct {
    __typeof__(malloc) *malloc;
    __typeof__(free) *free;
    __typeof__(realloc) *realloc;
    __typeof__(malloc_usable_size) *malloc_usable_size;
    void *dlsym;
    struct link_map *map;
} Glibc;

static Glibc glibc;

/* These would take pages from under a registration. */
#define PAGE_FUNCTIONS(X)                                                                          \
    X(malloc_trim) X(mallopt) X(madvise) X(mprotect) X(mmap) X(munmap) X(mremap) X(brk) X(sbrk)

static void deep_free(void *pointer) {
    Block *block = allocate_owner(pointer);
    if (block)
        allocate_free(block, pointer);
    else
        glibc.free(pointer);
}

static void *deep_realloc(void *pointer, size_t size) {
    Block *block = allocate_owner(pointer);
    return block ? allocate_move(block, pointer, size, CALLER(), glibc.malloc)
                 : glibc.realloc(pointer, size);
}

static size_t deep_usable_size(void *pointer) {
    Block *block = allocate_owner(pointer);
    return block ? allocate_usable_size(block, pointer) : glibc.malloc_usable_size(pointer);
}

/* The look-ups wait for the loader, whose holder may be calling this, so they are made unlocked. */
static void find_glibc(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool known;
    if (known)
        return;
    Guard guard = guard_enter();
    void *library = next_loaded(LIBC_SO);
    Glibc found = {next_symbol(library, "malloc"),  next_symbol(library, "free"),
                   next_symbol(library, "realloc"), next_symbol(library, "malloc_usable_size"),
                   next_symbol(library, "dlsym"),   library};
    pthread_mutex_lock(&lock);
    if (!known)
        glibc = found;
    known = true;
    pthread_mutex_unlock(&lock);
    guard_leave(guard);
}

bool glibc_direct_replaces(const char *name) {
#define NAME(function) #function,
    static const char names[][20] = {"free", "realloc", "malloc_usable_size", "mmap64",
                                     PAGE_FUNCTIONS(NAME)};
#undef NAME
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i])) {
            find_glibc();
            return true;
        }
    return false;
}

/* A hook is given only where it hands over to that very function, or another preload would loop. */
void *glibc_direct_substitute(void *function) {
#define HOOK(name) {next.name, name},
    void *const pairs[][2] = {{glibc.free, deep_free},
                              {glibc.realloc, deep_realloc},
                              {glibc.malloc_usable_size, deep_usable_size},
                              PAGE_FUNCTIONS(HOOK)};
#undef HOOK
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (function == pairs[i][0] && objects_role(function) == CODE_GLIBC)
            return pairs[i][1];
    return function;
}

/* A later preload's dlsym asks for glibc's, and must not be given the shim's. */
static void *change_symbol(const char *name, void *function) {
    if (!strcmp(name, "dlsym") && next.dlsym == glibc.dlsym)
        return dlsym;
    return glibc_direct_replaces(name) ? glibc_direct_substitute(function) : function;
}

static void redirect(void) {
    if (!symbols_change(glibc.map, change_symbol))
        log_line(LOG_WARN, "a library opened with RTLD_DEEPBIND will not be able to free large "
                           "allocations: glibc's symbol table cannot be changed");
}

void glibc_direct_redirect(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    find_glibc();
    Guard guard = guard_enter();
    pthread_once(&once, redirect);
    guard_leave(guard);
}
