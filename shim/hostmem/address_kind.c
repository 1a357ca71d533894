#include "shim/hostmem/address_kind.h"

#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/hostmem/host_ranges.h"
#include "shim/process/objects.h"

#include <sys/auxv.h>
#include <sys/syscall.h>

/* glibc gives other threads heaps of this size and alignment. */
#define THREAD_HEAP_BYTES (64 * MIB)
/* Too large for glibc's thread cache, so it comes from the thread's own heap. */
#define ANCHOR_BYTES (2 * KIB)

atomic_bool address_heap_held;

typedef struct {
    Span stack;
    Span heap;
    bool opened_heap;
    void *anchor; /* keeps glibc from unmapping that heap when all else in it is freed */
} ThreadRegions;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_key;
static _Thread_local ThreadRegions this_thread;
static uintptr_t program_start, break_start;
static bool heap_is_glibc;

void address_init(void) {
    if (break_start)
        return;
    program_start = getauxval(AT_PHDR);
    break_start = align_down((uintptr_t)sbrk(0), (size_t)getpagesize());
}

AddressSpace address_space(void) {
    /* Mappings start near glibc, and grow down or up from there; the driver may place a block
     * lower. */
    return (AddressSpace){{program_start, (uintptr_t)sbrk(0)},
                          {size_min((uintptr_t)next.forkpty / 2, RELAXED_LOAD(&block_map_lowest)),
                           (uintptr_t)1 << 48}};
}

static void thread_ends(void *data) {
    const ThreadRegions *regions = data;
    host_ranges_expire(regions->stack);
    if (!host_ranges_touch(regions->heap) || !regions->opened_heap)
        next.free(regions->anchor);
}

static void learn_process(void) {
    pthread_key_create(&thread_key, thread_ends);
    heap_is_glibc = objects_role(next.malloc) == CODE_GLIBC;
}

static Span break_heap(void) {
    return (Span){break_start, align_up((uintptr_t)sbrk(0), (size_t)getpagesize())};
}

static bool starts_here(const Mapping *mapping, void *data) {
    Span *heap = data;
    if (mapping->start == heap->start && mapping->protection && !*mapping->name)
        heap->end = heap->start + THREAD_HEAP_BYTES;
    return mapping->start < heap->start;
}

static void learn_thread(void) {
    pthread_once(&once, learn_process);
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size = 0;
    if (!pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    /* With no stack limit, the main thread's bounds take in mappings that are not its own. */
    size_t own = size_min(size, 64 * GIB);
    this_thread.stack = span_of((char *)lowest + (size - own), own);
    this_thread.anchor = next.malloc(ANCHOR_BYTES);

    uintptr_t anchor = (uintptr_t)this_thread.anchor;
    if (heap_is_glibc && !span_holds(break_heap(), anchor)) {
        this_thread.heap.start = this_thread.heap.end = align_down(anchor, THREAD_HEAP_BYTES);
        maps_each(starts_here, &this_thread.heap);
    }
    pthread_setspecific(thread_key, &this_thread);
}

/* The kernel reads the new mask before it looks at the invalid operation. */
bool address_is_readable(uintptr_t address) {
    return syscall(SYS_rt_sigprocmask, -1, align_down(address, 8), NULL, sizeof(uint64_t)) &&
           errno != EFAULT;
}

Region address_classify(uintptr_t address, bool any) {
    if (UNLIKELY(!this_thread.anchor))
        learn_thread();
    Object object;
    if (span_holds(this_thread.stack, address))
        return (Region){REGION_STACK, this_thread.stack};
    if (heap_is_glibc && span_holds(break_heap(), address))
        return (Region){REGION_HEAP, break_heap()};
    if (span_holds(this_thread.heap, address))
        return (Region){REGION_HEAP, this_thread.heap};
    if (objects_find((const void *)address, &object))
        return (Region){REGION_STATIC, object.span};
    return (Region){any && address_is_readable(address) ? REGION_OTHER : REGION_NONE,
                    ALL_ADDRESSES};
}

typedef struct {
    uintptr_t address;
    Span run;
    int protection;
    bool shared;
} ExtentSearch;

static bool extend_run(const Mapping *mapping, void *data) {
    ExtentSearch *search = data;
    bool is_device = starts_with(mapping->name, "/dev/") &&
                     !starts_with(mapping->name, "/dev/shm/") &&
                     !starts_with(mapping->name, "/dev/zero");
    int protection = is_device ? PROT_NONE : mapping->protection;
    /* A shared mapping is an object of its own, and may be the driver's. */
    bool joins = !mapping->shared && !search->shared && protection == search->protection;
    if (mapping->start == search->run.end && joins) {
        search->run.end = mapping->end;
        return true;
    }
    if (mapping->start > search->address)
        return false;
    search->run = (Span){mapping->start, mapping->end};
    search->protection = protection;
    search->shared = mapping->shared;
    return true;
}

/* The kernel merges a block's mapping with like neighbours. */
static Span without_blocks(Span span, uintptr_t address) {
    uintptr_t low = align_down(address, GRANULE);
    uintptr_t high = low + GRANULE;
    while (low > span.start && !block_map_find(low - GRANULE))
        low -= GRANULE;
    while (high < span.end && !block_map_find(high))
        high += GRANULE;
    return span_common(span, (Span){low, high});
}

Span address_extent(uintptr_t address, Span bounds, bool *read_only) {
    ExtentSearch search = {.address = address};
    maps_each(extend_run, &search);
    if (!span_holds(search.run, address) || !(search.protection & PROT_READ))
        return (Span){0};
    *read_only = !(search.protection & PROT_WRITE);
    Span extent = span_common(search.run, bounds);
    return block_map_find(address) ? extent : without_blocks(extent, address);
}

void address_hold_heap(void) {
    this_thread.opened_heap = true;
    if (!atomic_exchange(&address_heap_held, true))
        next.mallopt(M_TRIM_THRESHOLD, -1);
}

size_t address_heap_block_size(uintptr_t address) {
    /* The word before an allocation holds its size; the next one's marks it as in use. */
    size_t size = 0;
    size_t following = 0;
    if (address % 16 || !maps_read(&size, address - 8, sizeof size))
        return 0;
    size &= ~(size_t)7;
    bool plausible = size >= 32 && size % 16 == 0 && size < THREAD_HEAP_BYTES &&
                     maps_read(&following, address - 8 + size, sizeof following) && following & 1;
    return plausible ? size - 8 : 0;
}
