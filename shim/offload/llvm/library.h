/* LLVM's offload runtime, libomptarget, and its map lists. */
#pragma once

#include "shim/offload/runtime.h"

/* The bits of an entry's type. The top 16 are 1 more than the place of a member's parent. */
enum {
    TARGET_TO = 1,
    TARGET_FROM = 2,
    TARGET_ALWAYS = 4,
    TARGET_DELETE = 8,
    TARGET_ATTACH = 0x10,    /* its base is a pointer, to be given the device address */
    TARGET_PARAMETER = 0x20, /* the kernel gets its base */
    TARGET_RETURN = 0x40,    /* the program gets its base */
    TARGET_PRIVATE = 0x80,
    TARGET_VALUE = 0x100, /* not a mapping: its base goes to the kernel as it is */
    TARGET_PRESENT = 0x1000,
};

#define TARGET_MEMBER (0xffffULL << 48)

/* The parallel arrays in which clang passes a construct's clauses. */
typedef struct {
    void **bases, **begins;
    size_t *sizes;
    uint64_t *types;
    void **names, **mappers; /* either may be null */
} MapList;

#define LLVM_DATA_PARAMETERS                                                                       \
    void *location, int64_t device, int32_t count, void **bases, void **begins, size_t *sizes,     \
        uint64_t *types, void **names, void **mappers

extern HIDDEN Runtime llvm_runtime;
