/* Has the shim look for devices under $SCRATCH, where a test can make them. */
#include "shim/base/common.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

int glob(const char *restrict pattern, int flags, int (*on_error)(const char *, int),
         glob_t *restrict found) {
    char moved[PATH_MAX];
    snprintf(moved, sizeof moved, "%s%s", starts_with(pattern, "/dev/") ? getenv("SCRATCH") : "",
             pattern);
    return ((__typeof__(glob) *)dlsym(RTLD_NEXT, "glob"))(moved, flags, on_error, found);
}
