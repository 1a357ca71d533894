/* Lets a kernel use ordinary host memory that its arguments name. */
#pragma once

#include "cuda/abi.h"
#include "shim/blocks/block.h"

/* The state of one launch. Start with it zeroed. */
typedef struct {
    bool holding; /* the windows' lock, for windows that serve this launch alone */
} Reach;

/* Set once any launch has named host memory. Until then no kernel can be writing any. */
extern HIDDEN atomic_bool reach_host_named;

static inline void reach_note_host_use(void) {
    if (!RELAXED_LOAD(&reach_host_named))
        reach_host_named = true;
}

typedef enum { IN_DEVICE_MEMORY, IN_PINNED_MEMORY, IN_ORDINARY_MEMORY } Reachability;

/* Usually without a driver call. */
Reachability reach_of(uintptr_t address);

/* Device memory may have been unmapped, so its addresses could come back as host memory. */
void reach_forget_device_memory(void);

/* `certain` says that the word is an argument of its own, not a part of a struct. */
void reach_address(Reach *reach, uintptr_t address, bool certain, const char *kernel);

/* After the launch. */
void reach_finish(Reach *reach, CUstream stream);
