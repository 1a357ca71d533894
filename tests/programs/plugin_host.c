/* Usage: plugin_host local|deepbind LIBRARY; opens the library and returns what its run() does.
 *        plugin_host ask|reload LIBRARY...; prints what each one's ask() does. With reload each is
 *        opened globally, and closed again. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int ask_each(char **paths, int reloads) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW | (reloads ? RTLD_GLOBAL : 0));
        int (*ask)(void) = dlsym(library, "ask");
        printf("%d\n", ask());
        if (reloads)
            dlclose(library);
    }
    return EXIT_SUCCESS;
}

int main(int count, char **arguments) {
    if (count > 2 && (!strcmp(arguments[1], "ask") || !strcmp(arguments[1], "reload")))
        return ask_each(arguments + 2, *arguments[1] == 'r');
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
