/* The driver does not promise to clear managed memory, since it may carve it from a range that it
 * holds already. A range that is new to the process comes from the kernel, which does clear it. */
#include "shim/managed/supply.h"

#include "cuda/driver.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"

#include <unistd.h>

/* Smaller blocks are told apart only for calloc. */
#define WORTH_TELLING (16 * MIB)

/* Reading a mapping costs about as much as clearing this, which bounds how many are read. */
#define BYTES_PER_RANGE KIB
#define MOST_RANGES ((size_t)16384)

static atomic_size_t releases;

/* The mappings that the driver might carve from: all but mere reservations. */
typedef struct {
    Span *spans;
    size_t room, count;
    bool complete;
} Ranges;

static bool note_range(const Mapping *mapping, void *data) {
    Ranges *ranges = data;
    if (mapping->shared || mapping->protection)
        ranges->spans[ranges->count++] = (Span){mapping->start, mapping->end};
    return ranges->complete = ranges->count < ranges->room;
}

static bool is_new(const Ranges *ranges, Span span) {
    for (size_t i = 0; i < ranges->count; i++)
        if (span_overlaps(ranges->spans[i], span))
            return false;
    return ranges->complete;
}

/* Blank granules are told by the page table, so it must show a touch of such memory. */
static void try_page_table(char *spare) {
    static atomic_bool tried;
    if (tried)
        return;
    *(volatile char *)spare = 0;
    int page_table = maps_open_page_table();
    if (maps_presence(page_table, (uintptr_t)spare, (size_t)getpagesize()) != PAGES_PRESENT)
        contents_lose_track();
    maps_close_page_table(page_table);
    tried = true;
}

static CUresult allocate(BlockMemory *memory) {
    CUdeviceptr address = 0;
    CUresult error = CUDA_ERROR_NOT_SUPPORTED;
#if UMSHIM_MANAGED
    error = cu.managed_allocate(&address, memory->size + GRANULE, CU_MEM_ATTACH_GLOBAL);
#endif
    memory->handle = (void *)address;
    memory->base = (char *)align_up(address, GRANULE);
    if (error || residency_add(span_of(memory->base, memory->size)))
        return error;
    cu.device_free(address);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult supply_take(BlockMemory *memory) {
    size_t releases_before = releases;
    size_t room = size_min(memory->size / BYTES_PER_RANGE, MOST_RANGES);
    bool tells = memory->for_calloc || memory->size >= WORTH_TELLING;
    Ranges ranges = {tells ? next.malloc(room * sizeof(Span)) : NULL, room};
    if (ranges.spans)
        maps_each(note_range, &ranges);
    CUresult error = allocate(memory);
    /* Another thread's block may have come and gone in between. */
    memory->zeroed =
        is_new(&ranges, span_of(memory->base, memory->size)) && releases == releases_before;
    next.free(ranges.spans);
    if (!error)
        try_page_table(memory->base + memory->size);
    return error;
}

CUresult supply_release(const BlockMemory *memory) {
    releases++;
    residency_set(span_of(memory->base, memory->size), CU_DEVICE_CPU);
    return cu.device_free((CUdeviceptr)memory->handle);
}
