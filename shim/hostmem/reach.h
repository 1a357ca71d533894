/* Lets kernels reach the small heap, static data and stacks, once the program shows that they need
 * to. A word that looks like such a pointer may be a number, or left over in a struct's padding, so
 * the weaker the sign, the less static data is taken on it. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef enum {
    NEED_NONE,
    NEED_LIKELY,
    NEED_CERTAIN,
    NEED_EVERYTHING, /* the program or the user has said so */
} Need;

extern HIDDEN _Atomic Need reach_need;

void reach_raise(Need need);

static inline void reach_note_need(Need need) {
    if (UNLIKELY(RELAXED_LOAD(&reach_need) < need))
        reach_raise(need);
}

/* Whether kernels can be given ordinary memory at all. */
bool reach_is_possible(void);

typedef enum {
    IN_DEVICE_MEMORY,
    IN_PINNED_MEMORY, /* of the program's own */
    IN_REACHED_MEMORY,
    IN_OTHER_MEMORY,
} Reachability;

/* For an address outside the blocks. Usually without a driver call. */
Reachability reach_of(uintptr_t address);

/* Device memory may have been unmapped, so its addresses could come back as host memory. */
void reach_forget_device_memory(void);

typedef enum { WORD_IN_STRUCT, WORD_ARGUMENT, WORD_POINTER } WordRole;

/* A kernel is given `word`, which reach_of has placed. Returns whether it is ordinary memory. */
bool reach_word(uintptr_t word, Reachability where, WordRole role);

/* The device is given a copy of this object, and so of the pointers in it. */
void reach_scan(Span object);

/* Registers what has come to be needed, or been added to the heaps and this thread's stack. */
void reach_catch_up(CUstream stream);

/* The same, after the words of a launch. If it returns true, call ranges_end_use after the launch.
 */
bool reach_begin_launch(CUstream stream);

/* How much of the small heap has been registered for kernels. */
extern HIDDEN atomic_size_t reach_heap_bytes;
