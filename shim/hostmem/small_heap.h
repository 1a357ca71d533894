/* glibc's heaps: the one below the break, and those of 64 MiB that it gives other threads. */
#pragma once

#include "shim/base/spans.h"

/* Call before the heap has grown. */
void small_heap_init(void);

/* Keeps requests below `threshold` in the heaps, since a block that glibc maps on its own goes away
 * unseen. */
void small_heap_take_below(size_t threshold);

/* And all others, which makes those that glibc itself allocates reachable too. */
void small_heap_take_all(void);

/* Nothing here applies to another allocator. */
bool small_heap_is_glibcs(void);

bool small_heap_holds(uintptr_t address);

/* From now on glibc gives no page back, and the heaps' growth is followed. */
void small_heap_hold(void);

/* Counts that growth. */
extern HIDDEN atomic_size_t small_heap_growths;

/* Each heap, to somewhat past its highest block. Only once they are held. */
void small_heap_each(void (*visit)(Span heap));

/* For a block that came past the hooks. */
void small_heap_note(uintptr_t address);

/* The program's malloc_trim and mallopt. */
int small_heap_trim(size_t padding);
int small_heap_set_option(int parameter, int value);

/* The size of the block that seems to start at `address`, or 0. */
size_t small_heap_block_size(uintptr_t address);
