#include "shim/offload/gomp/data_regions.h"

#include "shim/base/next.h"
#include "shim/offload/gomp/attachments.h"

static _Thread_local DataRegion *innermost;
static _Thread_local unsigned depth;

void data_regions_open(void) {
    depth++;
}

DataRegion *data_regions_keep(const Site *site, size_t most) {
    DataRegion *region = next.malloc(sizeof *region + most * sizeof(Dropped));
    if (!region)
        return NULL;
    *region = (DataRegion){.outer = innermost, .depth = depth, .site = *site};
    return innermost = region;
}

void data_regions_close(void) {
    DataRegion *region = innermost && innermost->depth == depth ? innermost : NULL;
    depth -= depth > 0;
    if (!region)
        return;
    Construct end = {.kind = CONSTRUCT_EXIT, region->site};
    for (const Dropped *each = region->dropped; each < region->dropped + region->count; each++)
        if (each->is_attachment)
            attachments_remove(&end.site, each->data.span.start, false);
        else
            share_data(&end, &each->data);
    innermost = region->outer;
    next.free(region);
}
