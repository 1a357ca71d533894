/* Code can reach glibc's free, and the like, past the shim: through a library's own handle, or by
 * being opened with RTLD_DEEPBIND. It is given forms that know of the shim's memory. */
#pragma once

#include <stdbool.h>

bool glibc_direct_replaces(const char *name);

/* What to hand out for `function`, which a look-up has found. */
void *glibc_direct_substitute(void *function);

/* Has look-ups in glibc itself find those forms from now on. */
void glibc_direct_redirect(void);
