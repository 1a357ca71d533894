/* Calls that change a program's pages, which the GPU may be using. */
#include "shim/hostmem/pages.h"

#include "shim/heap/heap.h"
#include "shim/hook/allocate.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/small_heap.h"
#include "shim/placement/requests.h"
#include "shim/process/objects.h"

#include <stdarg.h>

EXPORT int mprotect(void *address, size_t bytes, int protection) {
    next_resolve();
    Span span = span_of(address, bytes);
    Block *block = allocate_owner(address);
    if (!block)
        return REPLACING(span, next.mprotect(address, bytes, protection));
    if (!bytes || objects_role(CALLER()) == CODE_DRIVER)
        return next.mprotect(address, bytes, protection);
    for (Allocation each = {0}; allocation_next(block, span, &each);)
        allocation_mark(&each, MARK_PROTECTED);
    /* A protection would not move with the pages. */
    if (requests_pin(span, true)) {
        errno = ENOMEM;
        return -1;
    }
    return heap_protect(block, span, protection);
}

EXPORT int madvise(void *address, size_t bytes, int advice) {
    next_resolve();
    return pages_advise(address, bytes, advice);
}

EXPORT void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    next_resolve();
    return REPLACING(span_of(address, flags & MAP_FIXED ? bytes : 0),
                     next.mmap(address, bytes, protection, flags, file, offset));
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t bytes) {
    next_resolve();
    return REPLACING(span_of(address, bytes), next.munmap(address, bytes));
}

EXPORT void *mremap(void *address, size_t bytes, size_t new_bytes, int flags, ...) {
    next_resolve();
    va_list rest;
    va_start(rest, flags);
    void *to = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    void *moved =
        REPLACING(span_of(address, bytes), next.mremap(address, bytes, new_bytes, flags, to));
    ranges_note_replaced(span_of(to, to ? new_bytes : 0), CALLER());
    return moved;
}

static Span above(uintptr_t new_break) {
    return (Span){align_up(new_break, (size_t)getpagesize()), (uintptr_t)next.sbrk(0)};
}

EXPORT void *sbrk(intptr_t change) {
    next_resolve();
    return REPLACING(above((uintptr_t)next.sbrk(0) + (uintptr_t)change), next.sbrk(change));
}

EXPORT int brk(void *end) {
    next_resolve();
    return REPLACING(above((uintptr_t)end), next.brk(end));
}

EXPORT int malloc_trim(size_t padding) {
    next_resolve();
    return small_heap_trim(padding);
}

EXPORT int mallopt(int parameter, int value) {
    next_resolve();
    return small_heap_set_option(parameter, value);
}
