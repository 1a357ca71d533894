#include "shim/process/replacements.h"

#include "shim/base/guard.h"
#include "shim/base/next.h"
#include "shim/base/options.h"
#include "shim/process/libraries.h"
#include "shim/process/objects.h"
#include "shim/process/symbols.h"

static bool is_standard(const char *name, bool library_loaded) {
    void *following = library_loaded ? next_symbol(RTLD_NEXT, name) : NULL;
    Object object;
    Object allocator;
    if (!objects_is_shim(next_symbol(RTLD_DEFAULT, name)))
        return false;
    return !following || !objects_find(following, &object) ||
           library_is(object.path, LIBRARY_CXX_RUNTIME) ||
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

static void *hide_operator(const char *name, void *function) {
    return starts_with(name, "_Z") ? NULL : function;
}

static void hide_operators(void) {
    symbols_change(objects_own_map(), hide_operator);
}

/* UMSHIM_EXCLUDE goes by who asks, and behind the C++ library's operators that cannot be seen. */
void replacements_before_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool done;
    if (done)
        return;
    Guard guard = guard_enter();
    if (!*option_text(OPTION_EXCLUDE) && !next_symbol(RTLD_NEXT, "_Znwm"))
        pthread_once(&once, hide_operators);
    dlerror();
    done = true;
    guard_leave(guard);
}
