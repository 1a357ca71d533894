/* The loaded executable and libraries. */
#pragma once

#include "shim/base/spans.h"

#include <limits.h>
#include <link.h>

typedef struct {
    const char *path; /* "" for the executable; valid while the object stays loaded */
    uintptr_t bias;   /* what the loader added to its link-time addresses */
    Span span;        /* holds at least the segment that was asked about */
} Object;

/* Whether the program was linked with one of GCC's. */
extern HIDDEN bool objects_have_sanitizer;

/* Call once, before any thread starts. */
void objects_init(void);

/* The object whose image holds `address`. Takes no lock that a running constructor holds. */
bool objects_find(const void *address, Object *object);

/* For an address whose object another thread may be unloading. */
bool objects_hold(const void *address);

/* Whether it was loaded with the program, and so cannot be unloaded. */
bool objects_is_permanent(const Object *object);

const struct link_map *objects_own_map(void);

/* Whether `address` is in this library. */
bool objects_is_shim(const void *address);

/* The path of the loaded library with this file name, or null. */
const char *objects_locate(const char *library);

/* The path of each loaded object in turn. Returns false past the last. */
bool objects_path_at(size_t index, char path[PATH_MAX]);

/* Whether a profiler or checker of NVIDIA's is attached. */
bool objects_include_tool(void);
bool objects_is_tool(const void *address);

/* What code at an address is, for deciding where its allocations go. */
typedef enum {
    CODE_PROGRAM,
    CODE_DRIVER,   /* the driver, and tools that run inside its calls */
    CODE_GLIBC,    /* its structures are used in a forked child before the heap is restored */
    CODE_EXCLUDED, /* named by UMSHIM_EXCLUDE */
    CODE_OFFLOAD,  /* GCC's or LLVM's OpenMP and OpenACC runtime */
    CODE_NETWORK,  /* its queues and buffers may be handed to an RDMA device */
} CodeRole;

/* Cached: a few nanoseconds. */
CodeRole objects_role(const void *code);
