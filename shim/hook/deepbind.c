#include "shim/hook/deepbind.h"

#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/hook/allocate.h"

#include <gnu/lib-names.h>
#include <link.h>

/* The library's own blocks come from glibc, even where the program has another allocator. */
static struct {
    __typeof__(malloc) *malloc;
    __typeof__(free) *free;
    __typeof__(realloc) *realloc;
    __typeof__(malloc_usable_size) *malloc_usable_size;
} glibc;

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

static bool find_protection(const Mapping *mapping, void *data) {
    Mapping *page = data;
    page->protection = mapping->protection;
    return mapping->end <= page->start;
}

static void set_value(Elf64_Sym *symbol, uintptr_t value) {
    size_t size = (size_t)getpagesize();
    Mapping page = {.start = align_down((uintptr_t)&symbol->st_value, size),
                    .protection = PROT_READ};
    maps_each(find_protection, &page);
    if (next.mprotect((void *)page.start, size, page.protection | PROT_WRITE)) {
        LOG_ONCE(LOG_WARN, "a library opened with RTLD_DEEPBIND will not be able to free large "
                           "allocations: glibc's symbol table cannot be changed");
        return;
    }
    symbol->st_value = value;
    next.mprotect((void *)page.start, size, page.protection);
}

static void redirect(void) {
    void *library = next_loaded(LIBC_SO);
    struct link_map *map = NULL;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    glibc.malloc = next_symbol(library, "malloc");
    glibc.free = next_symbol(library, "free");
    glibc.realloc = next_symbol(library, "realloc");
    glibc.malloc_usable_size = next_symbol(library, "malloc_usable_size");

    Elf64_Sym *symbols = NULL;
    const char *names = NULL;
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            symbols = (Elf64_Sym *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
    }
    /* A later preload's dlsym asks for glibc's, and must not be given the shim's. */
    bool dlsym_is_last = next.dlsym == next_symbol(library, "dlsym");
    const struct {
        const char *name;
        void *function;
    } redirections[] = {{"free", deep_free},
                        {"realloc", deep_realloc},
                        {"malloc_usable_size", deep_usable_size},
                        {"dlsym", dlsym_is_last ? dlsym : NULL}};
    /* The linker puts the names right after the symbols. */
    for (Elf64_Sym *symbol = symbols; symbol && (const char *)(symbol + 1) <= names; symbol++)
        for (size_t i = 0; i < COUNT_OF(redirections); i++)
            if (redirections[i].function && !strcmp(names + symbol->st_name, redirections[i].name))
                set_value(symbol, (uintptr_t)redirections[i].function - map->l_addr);
}

void deepbind_redirect_glibc(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Guard guard = guard_enter();
    pthread_once(&once, redirect);
    guard_leave(guard);
}
