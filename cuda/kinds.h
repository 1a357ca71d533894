/* The kinds of memory in kinds.def. Code asks for a trait, and never for a kind by name. */
#pragma once

#include <stdbool.h>

typedef enum {
    GPU_VISIBLE = 1,   /* kernels reach it, and a forked child gets a copy from the shim */
    DRIVER_OWNED = 2,  /* the driver maps it, so its pages may be dirty and cannot be remapped */
    PAGE_LOCKED = 4,   /* all of it is resident from the start */
    MOVES = 8,         /* it may be on a GPU, and the driver copies it as it does device memory */
    DEMAND_PAGED = 16, /* the driver moves it on its own too, unseen by the shim */
    SHIM_PAGED = 32,   /* only the shim moves it, in pieces of whole granules */
} Trait;

typedef enum {
#define KIND(id, ...) MEMORY_##id,
#include "cuda/kinds.def"
#undef KIND
    MEMORY_KINDS,
    /* What is handed out before CUDA starts, and what that becomes once it has. */
    MEMORY_EARLY = MEMORY_UNREGISTERED,
    MEMORY_IN_PLACE = MEMORY_REGISTERED,
} MemoryKind;

typedef struct {
    char name[16];
    int api_value;
    unsigned traits;
} KindInfo;

extern __attribute__((visibility("hidden"))) const KindInfo kind_infos[MEMORY_KINDS];

static inline bool kind_is(MemoryKind kind, Trait trait) {
    return kind_infos[kind].traits & trait;
}
