/* The open data regions of a thread. libgomp's call that ends one has no clauses, so those that
 * were taken out are kept here. */
#pragma once

#include "shim/offload/share.h"

typedef struct {
    SharedData data;
    bool is_attachment; /* of the pointer in `data.span` */
} Dropped;

typedef struct DataRegion {
    struct DataRegion *outer;
    unsigned depth;
    Site site;
    size_t count;
    Dropped dropped[];
} DataRegion;

/* Every region is opened and closed, so that the two pair up. Close it before the runtime does. */
void data_regions_open(void);
void data_regions_close(void);

/* Gives the innermost region room for `most` entries. Null if memory is short. */
DataRegion *data_regions_keep(const Site *site, size_t most);
