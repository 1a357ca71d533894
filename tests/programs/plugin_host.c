/* Usage: plugin_host local|deepbind LIBRARY; opens the library and returns what its run() does. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    void *library =
        count == 3
            ? dlopen(arguments[2], RTLD_NOW | (strcmp(arguments[1], "local") ? RTLD_DEEPBIND : 0))
            : NULL;
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return EXIT_FAILURE;
    }
    int (*run)(void *(*allocate)(size_t size)) = dlsym(library, "run");
    return run(malloc);
}

/* Exported, for the plugins to clash with. */
int whose_symbol(void);

int whose_symbol(void) {
    return 'h';
}
