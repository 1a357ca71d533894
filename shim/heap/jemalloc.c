/* Stands in for the imports through which jemalloc would meet the program and its environment. */
#include "shim/heap/jemalloc.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

_Static_assert(JEMALLOC_VERSION_MAJOR * 100 + JEMALLOC_VERSION_MINOR >= 503,
               "jemalloc 5.3 or later is needed");

/* Nothing is ever purged, but a decay time of -1 would also turn off the oversize rule, which is
 * what hands back a chunk once it is wholly free. That rule looks only at extents of four
 * pages or more, hence the slab size. */
const char *private_malloc_conf_2_conf_harder =
    "retain:false,narenas:1,tcache:false,lg_extent_max_active_fit:64,dss:disabled,"
    "background_thread:false,dirty_decay_ms:10000000000000,muzzy_decay_ms:0,"
    "slab_sizes:64-262144:8";

ForkHandlers jemalloc_fork_handlers;

int private_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));
char *private_secure_getenv(const char *name);
ssize_t private_readlink(const char *path, char *target, size_t size);
void *private_sbrk(intptr_t change);

int private_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
    jemalloc_fork_handlers = (ForkHandlers){prepare, parent, child};
    return 0;
}

/* MALLOC_CONF and /etc/malloc.conf are meant for the program's own jemalloc. */
char *private_secure_getenv(const char *name) {
    (void)name;
    return NULL;
}

ssize_t private_readlink(const char *path, char *target, size_t size) {
    (void)path, (void)size;
    *target = '\0';
    errno = ENOENT;
    return -1;
}

/* The break belongs to glibc's allocator. */
void *private_sbrk(intptr_t change) {
    (void)change;
    return (void *)UINTPTR_MAX;
}

/* Only its profiler, which is off, calls these. libm would cost every process 60 us to load, and
 * the unwinder would need glibc 2.35. */
static void never_called(void) {
    abort();
}

#define UNUSED_IMPORT(name) void private_##name(void) __attribute__((alias("never_called")))
UNUSED_IMPORT(Unwind_Backtrace);
UNUSED_IMPORT(Unwind_GetIP);
UNUSED_IMPORT(exp);
UNUSED_IMPORT(log);
UNUSED_IMPORT(round);
