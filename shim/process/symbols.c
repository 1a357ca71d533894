#include "shim/process/symbols.h"

#include "shim/base/maps.h"

typedef struct {
    Elf64_Sym *symbols;
    const char *names; /* The linker puts them right after the symbols. */
} Table;

static Table table_of(const struct link_map *library) {
    Table table = {0};
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            table.symbols = (Elf64_Sym *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRTAB)
            table.names = (const char *)entry->d_un.d_ptr;
    }
    return table;
}

bool symbols_change(const struct link_map *library,
                    void *(*change)(const char *name, void *address)) {
    Table table = table_of(library);
    bool written = true;
    for (Elf64_Sym *each = table.symbols; each && (const char *)(each + 1) <= table.names; each++) {
        void *before = (void *)(library->l_addr + each->st_value);
        void *after = each->st_value ? change(table.names + each->st_name, before) : before;
        Elf64_Addr value = after ? (uintptr_t)after - library->l_addr : 0;
        if (after != before)
            written &= maps_overwrite(&each->st_value, &value, sizeof value);
    }
    return written;
}
