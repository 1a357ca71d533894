#include "shim/blocks/contents.h"

#include "shim/base/maps.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/blocks.h"
#include "shim/blocks/residency.h"

atomic_bool contents_untracked;

void contents_note(Span span) {
    FOR_EACH_GRANULE (at, span)
        if (!RELAXED_LOAD(&residency_granule(at)->backed))
            residency_granule(at)->backed = true;
}

/* Returns the bytes of the granules that are still unused. */
static size_t survey(Span span) {
    size_t unused = 0;
    int page_table = -1;
    FOR_EACH_GRANULE (at, span) {
        if (residency_granule(at)->backed)
            continue;
        if (page_table < 0)
            page_table = maps_open_page_table();
        if (maps_presence(page_table, at, GRANULE) == PAGES_ABSENT)
            unused += GRANULE;
        else
            residency_granule(at)->backed = true;
    }
    maps_close_page_table(page_table);
    return unused;
}

size_t contents_survey(void) {
    size_t unused = 0;
    FOR_EACH_BLOCK (block)
        if (kind_is(block->kind, DEMAND_PAGED))
            unused += survey(block_span(block));
    return unused;
}

static bool is_tracked(const Block *block) {
    return block && kind_is(block->kind, DEMAND_PAGED) && !contents_untracked;
}

bool contents_is_blank(const Block *block, uintptr_t address) {
    return is_tracked(block) && !residency_granule(address)->backed;
}

bool contents_mostly_unused(const Block *block, Span span) {
    return kind_is(block->kind, DEMAND_PAGED) && (contents_untracked || !block->began_zeroed) &&
           survey(span) > span_size(span) / 2;
}

void contents_clear(Block *block, Span span) {
    if (!is_tracked(block) || !block->began_zeroed || !survey(span)) {
        memset((void *)span.start, 0, span_size(span));
        return;
    }
    FOR_EACH_GRANULE (at, span) {
        Span part = span_common(span, (Span){at, at + GRANULE});
        if (!contents_is_blank(block, at))
            memset((void *)part.start, 0, span_size(part));
    }
}

void contents_copy(char *to, Block *block, Span span) {
    if (!is_tracked(block) || !survey(span)) {
        memcpy(to, (const void *)span.start, span_size(span));
        return;
    }
    FOR_EACH_GRANULE (at, span) {
        Span part = span_common(span, (Span){at, at + GRANULE});
        char *target = to + (part.start - span.start);
        if (contents_is_blank(block, at))
            contents_clear(block_map_find((uintptr_t)target), span_of(target, span_size(part)));
        else
            memcpy(target, (const void *)part.start, span_size(part));
    }
}
