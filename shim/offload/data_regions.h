/* The open data regions of a thread, and what was dropped from each. */
#pragma once

#include "shim/offload/presence.h"

typedef struct DataRegion {
    struct DataRegion *outer;
    unsigned depth;
    Site site;
    size_t count;
    Mapped dropped[]; /* an attachment has the kind MAP_ATTACH */
} DataRegion;

/* Every region is opened and closed, so that the two pair up. */
void data_regions_open(void);
void data_regions_close(void (*runtime_close)(void));

/* Gives the innermost region room for `most` entries. Null if memory is short. */
DataRegion *data_regions_keep(const Site *site, size_t most);

/* The runtime's copy would have waited for async regions; programs count on it. */
void data_regions_wait_as_a_copy(const Site *site);
