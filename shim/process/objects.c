#include "shim/process/objects.h"

#include "shim/base/options.h"
#include "shim/process/libraries.h"

#include <dlfcn.h>
#include <stdio.h>

#define CACHE_BITS 10
#define ROLE_BITS 3

/* The head of glibc 2.35's struct dl_find_object, declared here so that 2.34 can build this. */
typedef struct {
    uint64_t flags;
    Span span;
    struct link_map *map;
    uint64_t rest[12];
} FoundObject;

static int (*find_without_lock)(const void *address, FoundObject *found);

/* Each word is an address with its role in the low bits. */
static _Atomic uintptr_t role_cache[1 << CACHE_BITS];

bool objects_have_sanitizer;

static struct link_map *own_map, *program_map;
static size_t first_objects; /* those that the process started with */

void objects_init(void) {
    Dl_info own;
    dladdr1(objects_init, &own, (void **)&own_map, RTLD_DL_LINKMAP);
    program_map = own_map;
    while (program_map->l_prev)
        program_map = program_map->l_prev;
    for (const struct link_map *each = program_map; each; each = each->l_next) {
        first_objects++;
        objects_have_sanitizer |= library_is(each->l_name, LIBRARY_SANITIZER);
    }
    find_without_lock = dlvsym(RTLD_DEFAULT, "_dl_find_object", "GLIBC_2.35");
    dlerror();
}

const struct link_map *objects_own_map(void) {
    return own_map;
}

typedef struct {
    uintptr_t address;
    Object *object;
} AddressSearch;

static int holds_address(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    const AddressSearch *search = data;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            uintptr_t start = info->dlpi_addr + segment->p_vaddr;
            *search->object =
                (Object){info->dlpi_name, info->dlpi_addr, {start, start + segment->p_memsz}};
            return 1;
        }
    }
    return 0;
}

bool objects_find(const void *address, Object *object) {
    FoundObject found;
    if (!find_without_lock)
        return dl_iterate_phdr(holds_address, &(AddressSearch){(uintptr_t)address, object});
    if (find_without_lock(address, &found))
        return false;
    *object = (Object){found.map->l_name, found.map->l_addr, found.span};
    return true;
}

bool objects_hold(const void *address) {
    return find_without_lock ? !find_without_lock(address, &(FoundObject){0})
                             : objects_find(address, &(Object){0});
}

bool objects_is_permanent(const Object *object) {
    const struct link_map *each = program_map;
    for (size_t i = 1; i < first_objects && each->l_addr != object->bias; i++)
        each = each->l_next;
    return each->l_addr == object->bias;
}

bool objects_is_shim(const void *address) {
    Object shim;
    return objects_find(objects_is_shim, &shim) && span_holds(shim.span, (uintptr_t)address);
}

static int has_name(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    const char **name = data;
    if (strcmp(file_name(info->dlpi_name), file_name(*name)) != 0)
        return 0;
    *name = info->dlpi_name;
    return 1;
}

const char *objects_locate(const char *library) {
    return dl_iterate_phdr(has_name, &library) ? library : NULL;
}

typedef struct {
    size_t left;
    char *path;
} IndexSearch;

static int is_at_index(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    IndexSearch *search = data;
    return !search->left-- && snprintf(search->path, PATH_MAX, "%s", info->dlpi_name) >= 0;
}

bool objects_path_at(size_t index, char path[PATH_MAX]) {
    return dl_iterate_phdr(is_at_index, &(IndexSearch){index, path});
}

static int is_tool(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size, (void)data;
    return library_is(info->dlpi_name, LIBRARY_TOOL);
}

bool objects_include_tool(void) {
    return dl_iterate_phdr(is_tool, NULL);
}

bool objects_is_tool(const void *address) {
    Object object;
    return objects_find(address, &object) && library_is(object.path, LIBRARY_TOOL);
}

static CodeRole role_of(const char *path) {
    if (library_is(path, LIBRARY_DRIVERS_OWN))
        return CODE_DRIVER;
    if (library_is(path, LIBRARY_GLIBC))
        return CODE_GLIBC;
    if (*path && values_names_match(option_text(OPTION_EXCLUDE), path))
        return CODE_EXCLUDED;
    if (library_is(path, LIBRARY_NETWORK))
        return CODE_NETWORK;
    return library_is(path, LIBRARY_OFFLOAD) ? CODE_OFFLOAD : CODE_PROGRAM;
}

CodeRole objects_role(const void *code) {
    uintptr_t address = (uintptr_t)code;
    _Atomic uintptr_t *slot = &role_cache[hash_word(address, CACHE_BITS)];
    uintptr_t cached = RELAXED_LOAD(slot);
    if (LIKELY(cached >> ROLE_BITS == address))
        return (CodeRole)(cached & ((1U << ROLE_BITS) - 1));
    Object object;
    CodeRole role = objects_find(code, &object) ? role_of(object.path) : CODE_PROGRAM;
    RELAXED_STORE(slot, address << ROLE_BITS | role);
    return role;
}
