/* The C allocation functions. A small request costs one comparison, and its free one table load.
 */
#include "shim/heap/heap.h"
#include "shim/hook/allocate.h"
#include "shim/hook/process.h"

#define IS_SMALL(size) LIKELY((size) < RELAXED_LOAD(&process_small_below))

/* C23's. */
EXPORT void free_sized(void *pointer, size_t size);
EXPORT void free_aligned_sized(void *pointer, size_t alignment, size_t size);

/* The heap's idle memory makes way for an allocation that has failed. */
#define YIELDING(call, caller)                                                                     \
    ({                                                                                             \
        void *attempt = call;                                                                      \
        LIKELY(attempt) || !heap_give_back(caller) ? attempt : (call);                             \
    })

NOINLINE static void *malloc_large(size_t size, const void *caller) {
    void *pointer = allocate_large(size, 0, false, caller);
    return pointer ? pointer : YIELDING(next.malloc(size), caller);
}

EXPORT void *malloc(size_t size) {
    return IS_SMALL(size) ? next.malloc(size) : malloc_large(size, CALLER());
}

EXPORT void free(void *pointer) {
    Block *block = allocate_owner(pointer);
    if (LIKELY(!block))
        next.free(pointer);
    else
        allocate_free(block, pointer);
}

void free_sized(void *pointer, size_t size) {
    (void)size;
    free(pointer);
}

void free_aligned_sized(void *pointer, size_t alignment, size_t size) {
    (void)alignment, (void)size;
    free(pointer);
}

/* No allocator can serve SIZE_MAX, so an overflow fails with ENOMEM. */
static size_t product(size_t count, size_t size) {
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

NOINLINE static void *calloc_large(size_t count, size_t size, const void *caller) {
    void *pointer = allocate_large(product(count, size), 0, true, caller);
    return pointer ? pointer : YIELDING(next.calloc(count, size), caller);
}

EXPORT void *calloc(size_t count, size_t size) {
    return IS_SMALL(product(count, size)) ? next.calloc(count, size)
                                          : calloc_large(count, size, CALLER());
}

NOINLINE static void *realloc_to_large(void *pointer, size_t size, const void *caller) {
    process_init();
    void *moved = size || !pointer ? allocate_large(size, 0, false, caller) : NULL;
    if (!moved)
        return size ? YIELDING(next.realloc(pointer, size), caller) : next.realloc(pointer, 0);
    if (pointer) {
        memcpy(moved, pointer, size_min(size, next.malloc_usable_size(pointer)));
        next.free(pointer);
    }
    return moved;
}

static inline void *reallocate(void *pointer, size_t size, const void *caller) {
    Block *block = allocate_owner(pointer);
    if (UNLIKELY(block))
        return allocate_move(block, pointer, size, caller, next.malloc);
    return IS_SMALL(size) ? next.realloc(pointer, size) : realloc_to_large(pointer, size, caller);
}

EXPORT void *realloc(void *pointer, size_t size) {
    return reallocate(pointer, size, CALLER());
}

EXPORT void *reallocarray(void *pointer, size_t count, size_t size) {
    /* A program with a realloc of its own expects this to call it, as glibc's does. */
    process_init();
    size_t bytes = product(count, size);
    return process_realloc == realloc ? reallocate(pointer, bytes, CALLER())
                                      : process_realloc(pointer, bytes);
}

/* The next allocator answers for a bad alignment, each in its own way. */
static void *aligned_if_large(size_t alignment, size_t size, const void *caller) {
    if (IS_SMALL(size))
        return NULL;
    process_init();
    bool valid = alignment && !(alignment & (alignment - 1));
    return valid ? allocate_large(size, alignment, false, caller) : NULL;
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    void *pointer = aligned_if_large(alignment < sizeof(void *) ? 0 : alignment, size, CALLER());
    if (pointer) {
        *result = pointer;
        return 0;
    }
    int error = next.posix_memalign(result, alignment, size);
    return error == ENOMEM && heap_give_back(CALLER())
               ? next.posix_memalign(result, alignment, size)
               : error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *pointer = aligned_if_large(alignment, size, CALLER());
    return pointer ? pointer : YIELDING(next.aligned_alloc(alignment, size), CALLER());
}

EXPORT void *memalign(size_t alignment, size_t size) {
    /* glibc rounds this one's alignment up to a power of two. */
    size_t rounded = alignment <= 1 ? 1 : (size_t)2 << floor_log2(alignment - 1);
    void *pointer = aligned_if_large(rounded, size, CALLER());
    return pointer ? pointer : YIELDING(next.memalign(alignment, size), CALLER());
}

EXPORT void *valloc(size_t size) {
    void *pointer = aligned_if_large((size_t)getpagesize(), size, CALLER());
    return pointer ? pointer : YIELDING(next.valloc(size), CALLER());
}

EXPORT void *pvalloc(size_t size) {
    size_t page = (size_t)getpagesize();
    void *pointer = aligned_if_large(page, size_max(size, align_up(size, page)), CALLER());
    return pointer ? pointer : YIELDING(next.pvalloc(size), CALLER());
}

EXPORT size_t malloc_usable_size(void *pointer) {
    Block *block = allocate_owner(pointer);
    next_resolve();
    return block ? allocate_usable_size(block, pointer) : next.malloc_usable_size(pointer);
}
