/* Calls that change a program's pages, which the GPU may be using. */
#include "shim/gpu/regions.h"
#include "shim/gpu/windows.h"
#include "shim/heap/heap.h"
#include "shim/hook/allocate.h"

EXPORT int mprotect(void *address, size_t bytes, int protection) {
    next_resolve();
    Block *block = allocate_owner(address);
    if (block && bytes) {
        block->protected = true;
        for (Allocation each = {0}; allocation_next(block, span_of(address, bytes), &each);)
            allocation_mark(&each, MARK_PROTECTED);
    }
    return next.mprotect(address, bytes, protection);
}

/* The driver's memory ignores these, and registered pages would be replaced behind its back. */
EXPORT int madvise(void *address, size_t bytes, int advice) {
    next_resolve();
    size_t page = (size_t)getpagesize();
    if ((advice != MADV_DONTNEED && advice != MADV_FREE) || (uintptr_t)address % page)
        return next.madvise(address, bytes, advice);
    Span span = span_of(address, align_up(bytes, page));
    Block *block = allocate_owner(address);
    if (!block) {
        windows_expire(span);
        return next.madvise(address, bytes, advice);
    }
    if (block_is_plain(block) && adoption_try_hold_off()) {
        int result = block_is_plain(block) ? next.madvise(address, bytes, advice) : 1;
        adoption_allow();
        if (result <= 0)
            return result;
    }
    if (advice == MADV_DONTNEED)
        memset(address, 0, span_size(span_common(span, block_span(block))));
    return 0;
}

/* Once the heap has windows it must keep its pages. */
EXPORT int malloc_trim(size_t padding) {
    next_resolve();
    return regions_heap_held ? 0 : next.malloc_trim(padding);
}

EXPORT int mallopt(int parameter, int value) {
    next_resolve();
    return regions_heap_held && parameter == M_TRIM_THRESHOLD ? 1 : next.mallopt(parameter, value);
}
