/* Calls that change a program's pages, which the GPU may be using. */
#include "shim/base/maps.h"
#include "shim/heap/heap.h"
#include "shim/hook/allocate.h"
#include "shim/hostmem/address_kind.h"
#include "shim/hostmem/footprints.h"
#include "shim/placement/requests.h"
#include "shim/process/objects.h"

EXPORT int mprotect(void *address, size_t bytes, int protection) {
    next_resolve();
    Block *block = allocate_owner(address);
    if (!block || !bytes || objects_role(CALLER()) == CODE_DRIVER)
        return next.mprotect(address, bytes, protection);
    for (Allocation each = {0}; allocation_next(block, span_of(address, bytes), &each);)
        allocation_mark(&each, MARK_PROTECTED);
    /* A protection would not move with the pages. */
    if (requests_pin(span_of(address, bytes), true)) {
        errno = ENOMEM;
        return -1;
    }
    return heap_protect(block, span_of(address, bytes), protection);
}

/* Programs take access away from the pages that they drop. */
static bool zero_in_mapping(const Mapping *mapping, void *data) {
    Span *rest = data;
    if (span_holds((Span){mapping->start, mapping->end}, rest->start)) {
        void *start = (void *)rest->start;
        size_t bytes = size_min(mapping->end, rest->end) - rest->start;
        bool locked = !(mapping->protection & PROT_WRITE);
        if (!locked || !mprotect(start, bytes, PROT_READ | PROT_WRITE))
            memset(start, 0, bytes);
        if (locked)
            mprotect(start, bytes, mapping->protection);
        rest->start += bytes;
    }
    return rest->start < rest->end && mapping->start < rest->end;
}

/* The driver's memory ignores these, and registered pages would be replaced behind its back. */
EXPORT int madvise(void *address, size_t bytes, int advice) {
    next_resolve();
    size_t page = (size_t)getpagesize();
    if ((advice != MADV_DONTNEED && advice != MADV_FREE) || (uintptr_t)address % page)
        return next.madvise(address, bytes, advice);
    Span span = span_of(address, align_up(bytes, page));
    Block *block = allocate_owner(address);
    if (!block && footprints_allow_drop(span))
        return next.madvise(address, bytes, advice);
    if (block && block_is_plain(block) && early_blocks_try_hold_off()) {
        bool droppable = block_is_plain(block) && footprints_allow_drop(span);
        int result = droppable ? next.madvise(address, bytes, advice) : 0;
        early_blocks_allow();
        if (droppable)
            return result;
    }
    if (advice == MADV_FREE)
        return 0;
    if (block && !block->protected)
        memset(address, 0, span_size(span_common(span, block_span(block))));
    else
        maps_each(zero_in_mapping, &span);
    return 0;
}

/* Once the heap has windows it must keep its pages. */
EXPORT int malloc_trim(size_t padding) {
    next_resolve();
    return address_heap_held ? 0 : next.malloc_trim(padding);
}

EXPORT int mallopt(int parameter, int value) {
    next_resolve();
    return address_heap_held && parameter == M_TRIM_THRESHOLD ? 1 : next.mallopt(parameter, value);
}
