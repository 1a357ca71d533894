#include "shim/hostmem/footprints.h"

#include "shim/base/lines.h"
#include "shim/base/next.h"

#define MOST_FOOTPRINTS 8192

struct Footprint {
    _Atomic uintptr_t start, end; /* an end of 0 marks a free slot */
    atomic_bool lasting, dropped;
};

static Footprint footprints[MOST_FOOTPRINTS];
static atomic_size_t slots_used;

static Span span_of_footprint(const Footprint *footprint) {
    uintptr_t end = footprint->end;
    return (Span){footprint->start, end};
}

/* A read-ahead hint is harmless, and belongs to the mapping: whatever replaces that lacks it. */
static void set_mark(const Footprint *footprint, int advice) {
    Span pages = {align_down(footprint->start, (size_t)getpagesize()), footprint->end};
    if (!footprint->lasting)
        next.madvise((void *)pages.start, span_size(pages), advice);
}

Footprint *footprints_add(Span span, bool lasting) {
    size_t slot = 0;
    while (slot < slots_used && footprints[slot].end)
        slot++;
    if (slot == MOST_FOOTPRINTS)
        return NULL;
    Footprint *footprint = &footprints[slot];
    footprint->lasting = lasting;
    footprint->dropped = false;
    footprint->start = span.start;
    footprint->end = span.end;
    slots_used = size_max(slots_used, slot + 1);
    set_mark(footprint, MADV_RANDOM);
    return footprint;
}

void footprints_remove(Footprint *footprint) {
    set_mark(footprint, MADV_NORMAL);
    footprint->end = 0;
}

bool footprints_allow_drop(Span span) {
    bool allowed = true;
    for (Footprint *each = footprints; each < footprints + slots_used; each++)
        if (span_overlaps(span_of_footprint(each), span)) {
            allowed &= !each->lasting;
            each->dropped = true;
        }
    return allowed;
}

typedef struct {
    Span unchecked, mapping;
} MarkSearch;

/* Each mapping's lines begin with its range and end with its flags. */
static bool check_mark(char *line, void *data) {
    MarkSearch *search = data;
    char *rest = NULL;
    uintptr_t start = strtoull(line, &rest, 16);
    if (*rest == '-')
        search->mapping = (Span){start, strtoull(rest + 1, NULL, 16)};
    else if (starts_with(line, "VmFlags:") &&
             span_holds(search->mapping, search->unchecked.start) && strstr(line, " rr"))
        search->unchecked.start = search->mapping.end;
    return search->mapping.start < search->unchecked.end;
}

bool footprints_intact(const Footprint *footprint) {
    MarkSearch search = {.unchecked = span_of_footprint(footprint)};
    lines_each("/proc/self/smaps", check_mark, &search);
    return !footprint->dropped && search.unchecked.start >= search.unchecked.end;
}
