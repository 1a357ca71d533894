#include "shim/offload/data_regions.h"

#include "shim/base/next.h"
#include "shim/driver/fence.h"
#include "shim/heap/quarantine.h"
#include "shim/observe/counters.h"

static _Thread_local DataRegion *innermost;
static _Thread_local unsigned depth;

void data_regions_open(void) {
    depth++;
}

DataRegion *data_regions_keep(const Site *site, size_t most) {
    DataRegion *region = next.malloc(sizeof *region + most * sizeof(Mapped));
    if (!region)
        return NULL;
    *region = (DataRegion){.outer = innermost, .depth = depth, .site = *site};
    return innermost = region;
}

void data_regions_wait_as_a_copy(const Site *site) {
    if (quarantine_active && site->async == ASYNC_NONE)
        fence_wait_for_stream(CU_STREAM_LEGACY);
}

static void detach(const Site *site, const Mapped *entry) {
    if (!presence_detach(site, entry->span.start, false) && gomp_has_copy(site, entry->span))
        gomp_map_one(site, entry->span.start, 0, MAP_DETACH, true);
}

static void unmap(const Site *site, const Mapped *entry) {
    bool copies_out = (entry->kind & 0xff) == MAP_FROM;
    presence_catch_up(site, entry->span.start);
    if (!presence_is_shared(entry->span.start, NULL)) {
        gomp_map_one(site, entry->span.start, span_size(entry->span),
                     copies_out ? MAP_FROM : MAP_RELEASE, true);
    } else if (presence_leave(site, entry, false)) {
        data_regions_wait_as_a_copy(site);
        counter_add(COUNTER_SPARED_BYTES, copies_out ? span_size(entry->span) : 0);
    }
}

void data_regions_close(void (*runtime_close)(void)) {
    DataRegion *region = innermost && innermost->depth == depth ? innermost : NULL;
    size_t count = region ? region->count : 0;
    depth -= depth > 0;
    for (size_t i = 0; i < count; i++)
        if (region->dropped[i].kind == MAP_ATTACH)
            detach(&region->site, &region->dropped[i]);
    runtime_close();
    for (size_t i = 0; i < count; i++)
        if (region->dropped[i].kind != MAP_ATTACH)
            unmap(&region->site, &region->dropped[i]);
    if (region)
        innermost = region->outer;
    next.free(region);
}
