/* A library opened with RTLD_DEEPBIND binds to glibc ahead of any preload. */
#pragma once

/* Points a few entries of glibc's symbol table at the shim, so that such a library can free and
 * resize a block that it was handed, and finds the driver's hooks. Stripping the flag instead would
 * change which of its own symbols it binds to. */
void deepbind_redirect_glibc(void);
