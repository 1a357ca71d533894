/* umshim's optional interface. See umshim(3).
 *
 * Nothing is linked: each call looks the library up in the running process. So a program that uses
 * this also runs without the preload, where the calls do nothing and say so. */
#ifndef UMSHIM_H
#define UMSHIM_H

#include <stddef.h>
#include <stdint.h>

enum umshim_status {
    UMSHIM_OK = 0,
    UMSHIM_ABSENT = 1,  /* the library is not loaded, or is turned off */
    UMSHIM_INVALID = 2, /* a bad name, value or range */
    UMSHIM_FIXED = 3,   /* the setting cannot change while the program runs */
    UMSHIM_FAILED = 4   /* the driver refused, or it cannot be done at this moment */
};

enum umshim_memory {
    UMSHIM_KIND_NONE = 0, /* not the library's: the normal heap, or any other memory */
    UMSHIM_KIND_UNREGISTERED = 1,
    UMSHIM_KIND_REGISTERED = 2,
    UMSHIM_KIND_PINNED = 3,
    UMSHIM_KIND_MANAGED = 4,
    UMSHIM_KIND_MIGRATING = 5
};

/* The values of CUDA's CUmem_advise. */
enum umshim_advice {
    UMSHIM_SET_READ_MOSTLY = 1,
    UMSHIM_UNSET_READ_MOSTLY = 2,
    UMSHIM_SET_PREFERRED_LOCATION = 3,
    UMSHIM_UNSET_PREFERRED_LOCATION = 4,
    UMSHIM_SET_ACCESSED_BY = 5,
    UMSHIM_UNSET_ACCESSED_BY = 6
};

/* In place of a device number. */
enum { UMSHIM_HOST = -1 };

#ifndef UMSHIM_FUNCTION
#include <dlfcn.h>
#include <string.h>

/* A null handle is RTLD_DEFAULT, which has a name only under _GNU_SOURCE. */
#define UMSHIM_FUNCTION(result, name, parameters, arguments, absent)                               \
    static inline result name parameters {                                                         \
        result(*function) parameters;                                                              \
        void *symbol = dlsym(NULL, #name);                                                         \
        memcpy(&function, &symbol, sizeof symbol);                                                 \
        return symbol ? function arguments : (absent);                                             \
    }
#endif

/* 1 if the library is loaded and turned on. */
UMSHIM_FUNCTION(int, umshim_active, (void), (), 0)

/* The enum umshim_memory of the live allocation that holds `pointer`. */
UMSHIM_FUNCTION(int, umshim_kind, (const void *pointer), (pointer), UMSHIM_KIND_NONE)

/* umshim_set("threshold", "1M"). An empty value restores the default. */
UMSHIM_FUNCTION(int, umshim_set, (const char *name, const char *value), (name, value),
                UMSHIM_ABSENT)

/* `stream` is a cudaStream_t or CUstream. Memory of a kind that cannot move stays put. */
UMSHIM_FUNCTION(int, umshim_prefetch, (const void *pointer, size_t bytes, int device, void *stream),
                (pointer, bytes, device, stream), UMSHIM_ABSENT)

UMSHIM_FUNCTION(int, umshim_advise, (const void *pointer, size_t bytes, int advice, int device),
                (pointer, bytes, advice, device), UMSHIM_ABSENT)

/* Gives back idle memory until at most `keep` bytes remain. May wait for the GPU. */
UMSHIM_FUNCTION(int, umshim_trim, (size_t keep), (keep), UMSHIM_ABSENT)

/* -1 for an unknown name, and without the library. */
UMSHIM_FUNCTION(int64_t, umshim_counter, (const char *name), (name), -1)

#endif
