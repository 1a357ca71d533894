#include "shim/blocks/protections.h"

#include "shim/base/maps.h"

#include <sys/mman.h>

#define MOST_PROTECTIONS 65536 /* the kernel's usual limit on mappings */

static Protection *protections;
static size_t used;

bool protections_note(Span span, int protection) {
    bool ordinary = protection == (PROT_READ | PROT_WRITE);
    if (!protections && !ordinary)
        protections = maps_create(MOST_PROTECTIONS * sizeof *protections, 0);
    if (!protections)
        return ordinary;
    /* One may be cut in two. */
    if (used + !ordinary + 1 > MOST_PROTECTIONS)
        return false;
    for (size_t i = used; i-- > 0;) {
        Protection old = protections[i];
        if (!span_overlaps(old.span, span))
            continue;
        protections[i] = protections[--used];
        if (old.span.start < span.start)
            protections[used++] = (Protection){{old.span.start, span.start}, old.protection};
        if (span.end < old.span.end)
            protections[used++] = (Protection){{span.end, old.span.end}, old.protection};
    }
    if (!ordinary)
        protections[used++] = (Protection){span, protection};
    return true;
}

const Protection *protections_all(size_t *count) {
    *count = used;
    return protections;
}
