/* Calls that change a program's pages, which the GPU may be using. */
#include "shim/hostmem/pages.h"

#include "shim/heap/heap.h"
#include "shim/hook/allocate.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/small_heap.h"
#include "shim/placement/requests.h"
#include "shim/process/objects.h"

#include <stdarg.h>

static void mark_each(Span span, unsigned mark) {
    Block *block = span_size(span) ? block_map_find(span.start) : NULL;
    for (Allocation each = {0}; block && allocation_next(block, span, &each);)
        allocation_mark(&each, mark);
}

static int protect(void *address, size_t bytes, int protection, const void *caller) {
    Span span = span_of(address, bytes);
    Block *block = allocate_owner(address);
    if (!block)
        return REPLACING(span, next.mprotect(address, bytes, protection));
    if (!bytes || objects_role(caller) == CODE_DRIVER)
        return next.mprotect(address, bytes, protection);
    mark_each(span, MARK_PROTECTED);
    /* A protection would not move with the pages. */
    if (requests_pin(span, true)) {
        errno = ENOMEM;
        return -1;
    }
    return heap_protect(block, span, protection);
}

EXPORT int mprotect(void *address, size_t bytes, int protection) {
    next_resolve();
    return protect(address, bytes, protection, CALLER());
}

EXPORT int pkey_mprotect(void *address, size_t bytes, int protection, int key) {
    next_resolve();
    mark_each(span_of(address, bytes), MARK_ADVISED);
    int result = protect(address, bytes, protection, CALLER());
    return result || key == -1 ? result : next.pkey_mprotect(address, bytes, protection, key);
}

EXPORT int mlock(const void *address, size_t bytes) {
    next_resolve();
    mark_each(span_of(address, bytes), MARK_ADVISED);
    return next.mlock(address, bytes);
}

EXPORT int mlock2(const void *address, size_t bytes, unsigned flags) {
    next_resolve();
    mark_each(span_of(address, bytes), MARK_ADVISED);
    return next.mlock2(address, bytes, flags);
}

EXPORT int madvise(void *address, size_t bytes, int advice) {
    next_resolve();
    if (advice == MADV_DONTFORK || advice == MADV_WIPEONFORK || advice == MADV_DONTDUMP)
        mark_each(span_of(address, bytes), MARK_ADVISED);
    return pages_advise(address, bytes, advice);
}

EXPORT void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    next_resolve();
    if (flags & MAP_FIXED && allocate_owner(address) && objects_role(CALLER()) != CODE_DRIVER)
        mark_each(span_of(address, bytes), MARK_ADVISED);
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
    bool gave_back = heap_give_back(CALLER());
    bool purged = heap_purge();
    return small_heap_trim(padding) || gave_back || purged;
}

/* As glibc counts the blocks that it maps apart. */
EXPORT struct mallinfo2 mallinfo2(void) {
    next_resolve();
    struct mallinfo2 figures = next.mallinfo2();
    size_t live[MEMORY_KINDS];
    heap_live_bytes(live);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        figures.hblkhd += live[kind];
    return figures;
}

EXPORT int mallopt(int parameter, int value) {
    next_resolve();
    return small_heap_set_option(parameter, value);
}
