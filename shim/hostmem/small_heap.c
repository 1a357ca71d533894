#include "shim/hostmem/small_heap.h"

#include "shim/base/lock.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/events.h"
#include "shim/observe/counters.h"
#include "shim/process/objects.h"

#define THREAD_HEAP_BYTES (64 * MIB) /* and its alignment */
#define HEAP_BITS 12
#define DEFAULT_MMAP_THRESHOLD (128 * KIB)
#define MOST_MMAP_THRESHOLD (32 * MIB)

/* In the word before a block, below its size. */
enum { CHUNK_PREVIOUS_IN_USE = 1, CHUNK_MAPPED = 2, CHUNK_IN_THREAD_HEAP = 4, CHUNK_FLAGS = 7 };

/* How a thread heap begins. The first of an arena holds that arena right after this. */
typedef struct {
    uintptr_t arena, previous;
    size_t size, accessible;
} HeapHeader;

typedef struct {
    _Atomic uintptr_t start, end;
    _Atomic uintptr_t counted_to; /* what small_heap_growths has told of */
} Heap;

atomic_size_t small_heap_growths;

static Lock lock = LOCK_OF(SMALL_HEAP); /* A trim must not be under way as the hold begins. */
static Next glibc;
static atomic_bool held, takes_all;
static Heap break_heap, thread_heaps[1 << HEAP_BITS];
static _Thread_local Span noted;

void small_heap_init(void) {
    memcpy(&glibc, &next, sizeof glibc);
    break_heap.start = break_heap.end = align_down((uintptr_t)next.sbrk(0), (size_t)getpagesize());
}

bool small_heap_is_glibcs(void) {
    return objects_role(glibc.malloc) == CODE_GLIBC;
}

void small_heap_take_below(size_t threshold) {
    if (threshold > DEFAULT_MMAP_THRESHOLD && small_heap_is_glibcs())
        next.mallopt(M_MMAP_THRESHOLD, (int)size_min(threshold + 4 * KIB, MOST_MMAP_THRESHOLD));
}

void small_heap_take_all(void) {
    takes_all = small_heap_is_glibcs() && next.mallopt(M_MMAP_MAX, 0);
}

static Span below_break(void) {
    return (Span){break_heap.start, align_up((uintptr_t)next.sbrk(0), (size_t)getpagesize())};
}

/* With huge pages they have another size. */
static bool has_usual_thread_heaps(void) {
    const char *tunables = getenv("GLIBC_TUNABLES");
    return !tunables || !strstr(tunables, "hugetlb=2");
}

/* The bytes in use in the thread heap that starts here, or 0 if none does. */
static size_t thread_heap_size(uintptr_t start) {
    HeapHeader header;
    if (block_map_find(start) || !maps_read(&header, start, sizeof header))
        return 0;
    size_t arena_offset = header.arena % THREAD_HEAP_BYTES;
    bool valid = arena_offset >= sizeof header && arena_offset <= 2 * sizeof header &&
                 (header.previous ? header.previous % THREAD_HEAP_BYTES == 0
                                  : header.arena - arena_offset == start) &&
                 header.size <= header.accessible && header.accessible <= THREAD_HEAP_BYTES &&
                 (header.size | header.accessible) % (size_t)getpagesize() == 0;
    return valid && has_usual_thread_heaps() ? header.size : 0;
}

static Heap *thread_heap_at(uintptr_t start, bool add) {
    size_t first = hash_word(start, HEAP_BITS);
    for (size_t i = 0; i < COUNT_OF(thread_heaps); i++) {
        Heap *heap = &thread_heaps[(first + i) % COUNT_OF(thread_heaps)];
        uintptr_t found = heap->start;
        if (!found && (!add || atomic_compare_exchange_strong(&heap->start, &found, start)))
            return add ? heap : NULL;
        if (found == start)
            return heap;
    }
    return NULL;
}

bool small_heap_holds(uintptr_t address) {
    uintptr_t start = align_down(address, THREAD_HEAP_BYTES);
    if (!small_heap_is_glibcs())
        return false;
    return span_holds(below_break(), address) || (held ? thread_heap_at(start, false) != NULL
                                                       : address - start < thread_heap_size(start));
}

/* In steps that grow with the heap, so that it takes few registrations. */
static void extend(Heap *heap, uintptr_t end, uintptr_t limit) {
    if (heap->counted_to < end) {
        size_t step = size_max(MIB, (end - heap->start) / 8);
        uintptr_t wanted = size_min(align_up(end + step, MIB), limit);
        peak_raise(&heap->end, wanted);
        small_heap_growths++;
        peak_raise(&heap->counted_to, wanted);
    }
    noted = (Span){heap->start, heap->counted_to};
}

static void extend_thread_heap(uintptr_t start, uintptr_t end) {
    Heap *heap = thread_heap_at(start, false);
    if (!heap && has_usual_thread_heaps())
        heap = thread_heap_at(start, true);
    if (heap)
        extend(heap, end, start + THREAD_HEAP_BYTES);
}

NOINLINE static void note_slowly(Span block) {
    Span main_heap = below_break();
    if (span_holds(main_heap, block.start))
        extend(&break_heap, block.end, main_heap.end);
    else if ((((size_t *)block.start)[-1] & (CHUNK_MAPPED | CHUNK_IN_THREAD_HEAP)) ==
             CHUNK_IN_THREAD_HEAP)
        extend_thread_heap(align_down(block.start, THREAD_HEAP_BYTES), block.end);
}

static inline void *note(void *block, size_t bytes) {
    if (UNLIKELY(!span_contains(noted, span_of(block, bytes))) && block)
        note_slowly(span_of(block, bytes));
    return block;
}

void small_heap_note(uintptr_t address) {
    Span main_heap = below_break();
    uintptr_t end = address + size_max(small_heap_block_size(address), 1);
    if (span_holds(main_heap, address))
        extend(&break_heap, size_min(end, main_heap.end), main_heap.end);
    else
        extend_thread_heap(align_down(address, THREAD_HEAP_BYTES), end);
}

#define WATCHED(name, parameters, arguments, bytes)                                                \
    static void *watched_##name parameters {                                                       \
        return note(glibc.name arguments, bytes);                                                  \
    }

WATCHED(malloc, (size_t size), (size), size)
WATCHED(calloc, (size_t count, size_t size), (count, size), (size) * (count))
WATCHED(realloc, (void *old, size_t size), (old, size), size)
WATCHED(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
WATCHED(memalign, (size_t alignment, size_t size), (alignment, size), size)
WATCHED(valloc, (size_t size), (size), size)
WATCHED(pvalloc, (size_t size), (size), align_up(size, (size_t)getpagesize()))

static int watched_posix_memalign(void **result, size_t alignment, size_t size) {
    int error = glibc.posix_memalign(result, alignment, size);
    if (!error)
        note(*result, size);
    return error;
}

/* The hooks hand over through these pointers, so a process that is not watched pays nothing. */
static void watch(void) {
    next.malloc = watched_malloc;
    next.calloc = watched_calloc;
    next.realloc = watched_realloc;
    next.aligned_alloc = watched_aligned_alloc;
    next.memalign = watched_memalign;
    next.valloc = watched_valloc;
    next.pvalloc = watched_pvalloc;
    next.posix_memalign = watched_posix_memalign;
}

static bool find_thread_heaps(const Mapping *mapping, void *unused) {
    (void)unused;
    if (*mapping->name && !starts_with(mapping->name, "[anon:"))
        return true;
    for (uintptr_t start = align_up(mapping->start, THREAD_HEAP_BYTES);
         start < mapping->end && !mapping->shared && mapping->protection & PROT_WRITE;
         start += THREAD_HEAP_BYTES) {
        size_t size = thread_heap_size(start);
        if (size)
            extend_thread_heap(start, start + size);
    }
    return true;
}

void small_heap_hold(void) {
    if (held || !small_heap_is_glibcs())
        return;
    lock_take(&lock);
    if (!held) {
        uintptr_t in_use = below_break().end;
        next.mallopt(M_TRIM_THRESHOLD, -1);
        /* glibc unmaps an empty thread heap only if the one before it has this much to spare. */
        next.mallopt(M_TOP_PAD, THREAD_HEAP_BYTES);
        watch();
        mallinfo2(); /* It takes each arena's lock, so earlier calls are over. */
        extend(&break_heap, in_use, below_break().end);
        maps_each(find_thread_heaps, NULL);
        held = true;
    }
    lock_release(&lock);
}

/* glibc opens a thread heap page by page. */
static void open_ahead(Span heap) {
    uintptr_t closed = heap.start + ((const volatile HeapHeader *)heap.start)->accessible;
    if (closed < heap.end)
        next.mprotect((void *)closed, heap.end - closed, PROT_READ | PROT_WRITE);
}

void small_heap_each(void (*visit)(Span heap)) {
    if (!held)
        return;
    visit((Span){break_heap.start, break_heap.end});
    for (const Heap *each = thread_heaps; each < thread_heaps + COUNT_OF(thread_heaps); each++) {
        Span heap = {each->start, each->end};
        if (heap.start && heap.end) {
            open_ahead(heap);
            visit(heap);
        }
    }
}

int small_heap_trim(size_t padding) {
    lock_take(&lock);
    int result = held ? 0 : next.malloc_trim(padding);
    lock_release(&lock);
    return result;
}

int small_heap_set_option(int parameter, int value) {
    lock_take(&lock);
    bool ours = (held && (parameter == M_TRIM_THRESHOLD || parameter == M_TOP_PAD)) ||
                (takes_all && parameter == M_MMAP_MAX);
    int result = ours ? 1 : next.mallopt(parameter, value);
    lock_release(&lock);
    return result;
}

size_t small_heap_block_size(uintptr_t address) {
    size_t size = 0;
    size_t following = 0;
    if (address % 16 || !maps_read(&size, address - 8, sizeof size))
        return 0;
    size &= ~(size_t)CHUNK_FLAGS;
    bool plausible = size >= 32 && size % 16 == 0 && size < THREAD_HEAP_BYTES &&
                     maps_read(&following, address - 8 + size, sizeof following) &&
                     following & CHUNK_PREVIOUS_IN_USE;
    return plausible ? size - 8 : 0;
}

ON_EVENT(forked, (void)) {
    lock = (Lock)LOCK_OF(SMALL_HEAP);
}
