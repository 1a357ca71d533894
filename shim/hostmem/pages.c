#include "shim/hostmem/pages.h"

#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/heap/early_blocks.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/table.h"

#define OWN_FRAMES (64 * KIB)
#define ADVICE_DROP_LOCKED 24 /* MADV_DONTNEED_LOCKED, from Linux 5.18 */

/* Programs take access away from the pages that they drop. */
static bool zero_in_mapping(const Mapping *mapping, void *data) {
    Span *rest = data;
    if (span_holds((Span){mapping->start, mapping->end}, rest->start)) {
        void *start = (void *)rest->start;
        size_t bytes = size_min(mapping->end, rest->end) - rest->start;
        bool locked = !(mapping->protection & PROT_WRITE);
        if (!locked || !next.mprotect(start, bytes, PROT_READ | PROT_WRITE))
            memset(start, 0, bytes);
        if (locked)
            next.mprotect(start, bytes, mapping->protection);
        rest->start += bytes;
    }
    return rest->start < rest->end && mapping->start < rest->end;
}

static int drop_in_block(Block *block, Span span, int advice) {
    if (block_is_plain(block) && early_blocks_try_hold_off()) {
        bool droppable = block_is_plain(block);
        int result = droppable ? next.madvise((void *)span.start, span_size(span), advice) : 0;
        early_blocks_allow();
        if (droppable)
            return result;
    }
    if (advice == MADV_FREE)
        return 0;
    if (block->protected)
        maps_each(zero_in_mapping, &span);
    else
        contents_clear(block, span_common(span, block_span(block)));
    return 0;
}

static bool pass_anonymous(const Mapping *mapping, void *data) {
    Span *rest = data;
    if (span_holds((Span){mapping->start, mapping->end}, rest->start) && !mapping->shared &&
        *mapping->name != '/')
        rest->start = size_min(mapping->end, rest->end);
    return rest->start < rest->end && mapping->start < rest->end;
}

static bool is_anonymous(Span span) {
    maps_each(pass_anonymous, &span);
    return span.start == span.end;
}

/* Zeros are written where Linux would give zeros, so kernels keep their pages. A file's come back
 * from the file, as new pages. */
static int drop_ordinary(Span span, int advice) {
    /* A thread that gives up its unused stack has left no room for these calls. */
    uintptr_t in_use = align_down((uintptr_t)__builtin_frame_address(0), OWN_FRAMES) - OWN_FRAMES;
    if (span_holds((Span){in_use, in_use + 3 * OWN_FRAMES}, span.end) &&
        span_holds(address_own_stack(), span.start) && span.start < (uintptr_t)&span)
        span.end = size_max(span.start, in_use);
    if (table_touches(span) && is_anonymous(span)) {
        if (advice != MADV_FREE)
            maps_each(zero_in_mapping, &span);
        return 0;
    }
    return REPLACING(span, next.madvise((void *)span.start, span_size(span), advice));
}

/* Advice on a part would split the mapping, which realloc could then not move. These only tune it.
 */
static bool is_for_whole_block(const Block *block, int advice) {
    return block && !block->chunk_index && block_is_plain(block) &&
           (advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE || advice == MADV_NORMAL ||
            advice == MADV_RANDOM || advice == MADV_SEQUENTIAL || advice == MADV_MERGEABLE);
}

int pages_advise(void *address, size_t bytes, int advice) {
    size_t page = (size_t)getpagesize();
    bool drops = advice == MADV_DONTNEED || advice == MADV_FREE || advice == ADVICE_DROP_LOCKED;
    Span span = span_of(address, align_up(bytes, page));
    Block *block = block_map_find(span.start);
    if (is_for_whole_block(block, advice) && span.start % page == 0 &&
        span_contains(block_span(block), span))
        return next.madvise(block->base, block->size, advice);
    if (!drops || span.start % page || span.end <= span.start)
        return next.madvise(address, bytes, advice);
    return block ? drop_in_block(block, span, advice) : drop_ordinary(span, advice);
}
