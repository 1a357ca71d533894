/* The calls by which a program means to redirect standard error, and the shim's messages with it.
 */
#include "shim/base/log.h"
#include "shim/base/next.h"

static int redirected(int descriptor) {
    if (descriptor == STDERR_FILENO)
        log_note_standard_error();
    return descriptor;
}

EXPORT int dup2(int from, int to) {
    next_resolve();
    return redirected(next.dup2(from, to));
}

EXPORT int dup3(int from, int to, int flags) {
    next_resolve();
    return redirected(next.dup3(from, to, flags));
}

EXPORT FILE *freopen(const char *restrict path, const char *restrict mode, FILE *restrict stream) {
    next_resolve();
    FILE *opened = next.freopen(path, mode, stream);
    if (opened && opened == stderr)
        redirected(fileno(opened));
    return opened;
}

EXPORT __typeof__(freopen64) freopen64 __attribute__((alias("freopen")));
