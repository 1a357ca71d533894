/* Finds the large allocations that stored pointers lead to. Any word may be taken for a pointer,
 * which costs a move at worst. */
#pragma once

#include "shim/blocks/allocation.h"

/* A growing list of addresses. Start with it zeroed. */
typedef struct {
    uintptr_t *words;
    size_t count, room;
} Words;

/* Gives the start of each allocation that `holder` leads to, directly or through other allocations
 * and small heap blocks, once. An empty `holder` is the start of an object of unknown size. */
void pointers_follow(Span holder, Words *found);

void pointers_free(Words *words);
