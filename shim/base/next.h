/* What the program would have called without the shim: its allocator, another preload, or glibc. */
#pragma once

#include "shim/base/common.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso);
int __cxa_atexit(void (*handler)(void *), void *argument, void *dso);

typedef struct {
#define NEXT(name) __typeof__(name) *_Atomic name;
#include "shim/base/next.def"
#undef NEXT
} Next;

/* Only `free` may be called before next_resolve. The shim's own bookkeeping comes from this
 * allocator too, but never under a lock that fork takes: the allocator's locks are taken first. */
extern HIDDEN Next next;

/* The first call precedes the first thread, since pthread_create is hooked and calls it. */
void next_resolve(void);

/* glibc's own dlsym, whatever else hooks it. RTLD_NEXT means the objects after the shim. */
void *next_symbol(void *handle, const char *name);

/* A handle on a library that is loaded already, from glibc's own dlopen; or null. It is never
 * closed, so the addresses found through it stay valid. */
void *next_loaded(const char *library);
