#include "shim/process/libraries.h"

#include "shim/base/common.h"

#define WHEEL_HASH_DIGITS 8

/* The names are in the table, so that no process start relocates them. */
static const struct {
    char name[28];
    unsigned traits;
} libraries[] = {
#define LIBRARY(name, traits) {name, LIBRARY_KNOWN | (traits)},
#include "shim/process/libraries.def"
#undef LIBRARY
};

static bool matches(const char *name, const char *file) {
    while (*name && *name == *file)
        name++, file++;
    if (*name == '*' && name[1])
        return strstr(file, name + 1);
    if (*name)
        return *name == '*';
    if (*file == '-' && strspn(file + 1, "0123456789abcdef") == WHEEL_HASH_DIGITS)
        file += 1 + WHEEL_HASH_DIGITS;
    return starts_with(file, ".so");
}

bool library_is(const char *path, LibraryTrait trait) {
    const char *file = file_name(path);
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (libraries[i].traits & trait && matches(libraries[i].name, file))
            return true;
    return false;
}
