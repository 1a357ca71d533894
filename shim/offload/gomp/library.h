/* GCC's offload runtime: its clause lists, and the same few operations for OpenACC and OpenMP. */
#pragma once

#include "shim/offload/runtime.h"

/* The low byte of a clause's kind. The high byte is its alignment. */
enum {
    MAP_ALLOC = 0,
    MAP_TO = 1,
    MAP_FROM = 2,
    MAP_TOFROM = 3,
    MAP_POINTER = 4,
    MAP_DESCRIPTOR = 5, /* of a Fortran array; its pointer follows */
    MAP_PRESENT = 6,
    MAP_DELETE = 7,
    MAP_DEVICEPTR = 8,
    MAP_IF_PRESENT = 11,
    MAP_FIRSTPRIVATE = 12,
    MAP_VALUE = 13, /* the address itself goes to the kernel */
    MAP_USE_DEVICE = 14,
    MAP_ZERO_LENGTH = 15,
    MAP_USE_DEVICE_IF_PRESENT = 16,
    MAP_ALWAYS_TO = 17,
    MAP_ALWAYS_FROM = 18,
    MAP_ALWAYS_TOFROM = 19,
    MAP_RELEASE = 23,
    MAP_STRUCT = 28, /* its size counts the members, which follow */
    MAP_ALWAYS_POINTER = 29,
    MAP_POINTER_TO_ZERO_LENGTH = 30,
    MAP_DELETE_ZERO_LENGTH = 31,
    MAP_ATTACH = 80,
    MAP_DETACH = 81,
    MAP_ATTACH_ZERO_LENGTH = 82,
    MAP_UNORDERED_STRUCT = 92,
    MAP_IMPLICIT = 96,        /* a flag on the first four */
    MAP_FORCE = 128,          /* a flag on the first four, and on MAP_DETACH */
    MAP_ALWAYS_PRESENT = 148, /* a flag on MAP_TO, MAP_FROM and MAP_TOFROM */
};

#define ACC_DEVICE_NVIDIA 5

#define MAP_POINTER_ALIGNED (3 << 8)

enum { OPENMP_NOWAIT = 1, OPENMP_EXIT_DATA = 2 };

/* The three parallel arrays in which the compiler passes a construct's clauses. */
typedef struct {
    size_t count;
    void **addresses;
    size_t *sizes; /* of a pointer: how far its section starts from where it points */
    unsigned short *kinds;
} Clauses;

typedef struct {
#define GOMP(result, name, parameters) result(*name) parameters;
#include "shim/offload/gomp/library.def"
#undef GOMP
} Gomp;

/* libgomp's own functions, not the hooks. */
extern Gomp gomp;

extern HIDDEN Runtime gomp_runtime;

/* False unless the construct will run on a CUDA GPU. */
bool gomp_openacc_site(int async, Site *site);

bool gomp_has_copy(const Site *site, Span span);

/* Whether the device copy of the pointer at `holder` is a device address. Only OpenACC can tell. */
bool gomp_is_attached(const Site *site, uintptr_t holder);

/* As any of its routines does on a thread that is new to it. */
void gomp_set_up_thread(const Site *site);

/* Updates the device copy of `span`, if there is one. */
void gomp_refresh(const Site *site, Span span);
