/* Freed extents that the reserve keeps ready. Taking one touches a few cache lines where jemalloc
 * touches a hundred, which is what counts after a real-time thread has slept. Other arenas do
 * without: it would keep their chunks from draining. */
#pragma once

#include "shim/base/common.h"

typedef struct {
    size_t count;
    struct {
        char *start;
        size_t size;
    } extents[15];
} Recent;

/* An extent that held `size` bytes, or up to `most`; or null. */
static inline char *recent_take(Recent *recent, size_t size, size_t most) {
    for (size_t i = recent->count; i-- > 0;) {
        char *start = recent->extents[i].start;
        if (recent->extents[i].size >= size && recent->extents[i].size <= most) {
            recent->extents[i] = recent->extents[--recent->count];
            return start;
        }
    }
    return NULL;
}

/* Returns whether there was room. */
static inline bool recent_keep(Recent *recent, char *start, size_t size) {
    if (recent->count == COUNT_OF(recent->extents))
        return false;
    recent->extents[recent->count].start = start;
    recent->extents[recent->count++].size = size;
    return true;
}
