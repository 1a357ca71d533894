#include "shim/process/replacements.h"

#include "shim/base/next.h"
#include "shim/process/objects.h"

static bool is_standard(const char *name, bool library_loaded) {
    static const char *const libraries[] = {"libstdc++", "libc++", NULL};
    void *following = library_loaded ? next_symbol(RTLD_NEXT, name) : NULL;
    Object object;
    Object allocator;
    if (!objects_is_shim(next_symbol(RTLD_DEFAULT, name)))
        return false;
    return !following || !objects_find(following, &object) ||
           starts_with_any(file_name(object.path), libraries) ||
           (objects_find(next.malloc, &allocator) && allocator.bias == object.bias);
}

bool replacements_operators_are_standard(void) {
    static const char *const replaceable[] = {"_Znwm",  "_Znam",  "_ZnwmSt11align_val_t",
                                              "_ZdlPv", "_ZdaPv", "_ZdlPvm"};
    /* A look-up that fails is slow, and every C program's start would pay for six. */
    bool library_loaded = next_symbol(RTLD_NEXT, replaceable[0]);
    bool standard = true;
    for (size_t i = 0; standard && i < COUNT_OF(replaceable); i++)
        standard = is_standard(replaceable[i], library_loaded);
    next_symbol(RTLD_DEFAULT, "free"); /* Clears the error, faster than dlerror would. */
    return standard;
}
