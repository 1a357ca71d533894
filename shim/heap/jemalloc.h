/* The private copy of jemalloc. scripts/privatize-jemalloc gives it these names. */
#pragma once

#include <jemalloc/jemalloc.h>

__typeof__(mallocx) private_mallocx;
__typeof__(xallocx) private_xallocx;
__typeof__(dallocx) private_dallocx;
__typeof__(nallocx) private_nallocx;
__typeof__(mallctl) private_mallctl;

/* jemalloc's fork handlers, for the shim to run in its own order. Null before its first use. */
typedef struct {
    void (*prepare)(void), (*parent)(void), (*child)(void);
} ForkHandlers;

extern ForkHandlers jemalloc_fork_handlers;
