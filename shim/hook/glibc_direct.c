#include "shim/hook/glibc_direct.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/hook/allocate.h"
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
    if (strcmp(name, "free") != 0 && strcmp(name, "realloc") != 0 &&
        strcmp(name, "malloc_usable_size") != 0)
        return false;
    find_glibc();
    return true;
}

void *glibc_direct_substitute(void *function) {
    if (function == glibc.free)
        return deep_free;
    if (function == glibc.realloc)
        return deep_realloc;
    return function == glibc.malloc_usable_size ? deep_usable_size : function;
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
