/* The library's start and end. */
#pragma once

#include "shim/base/common.h"

/* Requests below this go straight to the next allocator. 0 until the settings are read. */
extern HIDDEN _Atomic size_t process_small_below;

/* The same for operator new, which so saves the C++ library's own call. 0 unless they are standard.
 */
extern HIDDEN _Atomic size_t process_new_small_below;
extern HIDDEN bool process_operators_standard;

/* False where the shim is off, or this program is excluded. */
extern HIDDEN bool process_active;

/* The realloc that the program is bound to: its own, or the shim's. */
extern HIDDEN void *(*process_realloc)(void *pointer, size_t size);

/* Any hook may be called before the constructor, so each that needs it calls this first. */
void process_init(void);

/* After a change of the threshold. */
void process_apply_settings(void);

/* The heap has taken a new block, which may come to lie idle. */
void process_note_growth(void);
