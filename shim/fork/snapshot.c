#include "shim/fork/snapshot.h"

#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/base/system.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/blocks.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/fork/parallel_copy.h"
#include "shim/heap/pool.h"

#include <fcntl.h>

#define SLICE (8 * MIB)
#define BYTES_PER_HELPER (32 * MIB)
#define MOST_GUARDS 65536 /* the kernel's usual limit on mappings */

/* The parts of blocks that the program has protected. */
static Mapping *guards;
static size_t guard_count;

/* The copy: the blocks end to end, either in memory or in a file. Only live bytes are written. */
static char *copy;
static size_t copy_size;
static int copy_file = -1;

static bool needs_copy(const Block *block) {
    return kind_is(block->kind, GPU_VISIBLE) && !block->inherited && !block->idle_order;
}

static bool note_guard(const Mapping *mapping, void *data) {
    (void)data;
    Block *block = block_map_find(mapping->start);
    if (block && needs_copy(block) && mapping->protection != (PROT_READ | PROT_WRITE))
        guards[guard_count++] = *mapping;
    return guard_count < MOST_GUARDS;
}

static void protect_guards(int extra) {
    for (size_t i = 0; i < guard_count; i++)
        next.mprotect((void *)guards[i].start, guards[i].end - guards[i].start,
                      guards[i].protection | extra);
}

static bool write_all(const char *from, size_t bytes, size_t offset) {
    while (bytes) {
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(copy_file, from, bytes, (off_t)offset));
        if (written <= 0)
            return false;
        from += written;
        offset += (size_t)written;
        bytes -= (size_t)written;
    }
    return true;
}

static bool is_zero(const char *bytes, size_t size) {
    return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

/* The copy reads as zero wherever nothing is written, and takes no room there. */
static bool copy_granule(Block *block, Span granule) {
    if (contents_is_blank(block, granule.start))
        return true;
    for (Allocation each = {0}; allocation_next(block, granule, &each);) {
        Span part = span_common(allocation_span(&each), granule);
        const char *from = (const char *)part.start;
        size_t offset = block->copy_offset + (size_t)(from - block->base);
        if (!span_size(part) || is_zero(from, span_size(part)))
            continue;
        if (copy)
            memcpy(copy + offset, from, span_size(part));
        else if (!write_all(from, span_size(part), offset))
            return false;
    }
    return true;
}

static bool copy_slice(Block *block, Span slice) {
    for (uintptr_t at = slice.start; at < slice.end; at += GRANULE)
        if (!copy_granule(block, (Span){at, at + GRANULE}))
            return false;
    return true;
}

/* Returns the bytes to copy. Reading demand-paged memory may make it resident too. */
static size_t measure(Block *block, size_t *newly_resident) {
    size_t live = 0;
    bool demand_paged = kind_is(block->kind, DEMAND_PAGED);
    for (Allocation each = {0}; allocation_next(block, block_span(block), &each);)
        FOR_EACH_GRANULE (at, allocation_span(&each)) {
            size_t bytes = span_size(span_common(allocation_span(&each), (Span){at, at + GRANULE}));
            if (contents_is_blank(block, at))
                continue;
            live += bytes;
            if (demand_paged &&
                (residency_of(at) != CU_DEVICE_CPU || !residency_granule(at)->backed))
                *newly_resident += bytes;
        }
    return live;
}

typedef struct {
    atomic_size_t next_slice;
    atomic_bool failed;
} Job;

/* Every worker walks all the slices, and copies those that it draws. */
static int copy_slices(void *data) {
    Job *job = data;
    size_t drawn = job->next_slice++;
    size_t index = 0;
    FOR_EACH_BLOCK (block)
        for (size_t offset = 0; needs_copy(block) && offset < block->size; offset += SLICE) {
            if (index++ != drawn)
                continue;
            if (!copy_slice(block,
                            span_of(block->base + offset, size_min(SLICE, block->size - offset))))
                job->failed = true;
            drawn = job->failed ? SIZE_MAX : job->next_slice++;
        }
    return 0;
}

static bool make_room(size_t live, size_t newly_resident) {
    size_t available = live < BYTES_PER_HELPER ? SIZE_MAX : system_available_memory();
    if (newly_resident > available)
        return false;
    /* Overcommit would grant the mapping regardless, and the copy would then kill the parent. */
    if (live < (available - newly_resident) / 2)
        copy = maps_create(copy_size, GRANULE);
    if (copy) {
        next.madvise(copy, copy_size, MADV_HUGEPAGE);
        return true;
    }
    const char *directory = secure_getenv("TMPDIR");
    copy_file = open(directory ? directory : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return copy_file >= 0 && !ftruncate(copy_file, (off_t)copy_size);
}

bool snapshot_take(void) {
    size_t live = 0;
    size_t newly_resident = 0;
    bool any_protected = false;
    contents_survey();
    FOR_EACH_BLOCK (block) {
        if (!needs_copy(block))
            continue;
        block->copy_offset = copy_size;
        copy_size += block->size;
        any_protected |= block->protected;
        live += measure(block, &newly_resident);
    }
    if (!copy_size)
        return true;
    if (!make_room(live, newly_resident))
        return false;
    if (any_protected) {
        guards = maps_create(MOST_GUARDS * sizeof *guards, 0);
        if (!guards || !maps_each(note_guard, NULL))
            return false;
    }

    Job job = {0};
    protect_guards(PROT_READ);
    parallel_copy_run(copy_slices, &job,
                      copy ? (unsigned)size_min(system_cpu_count() - 1, live / BYTES_PER_HELPER)
                           : 0);
    protect_guards(PROT_NONE);
    /* So the next launch sends it again. */
    FOR_EACH_BLOCK (block)
        if (needs_copy(block) && kind_is(block->kind, DEMAND_PAGED))
            residency_set(block_span(block), CU_DEVICE_CPU);
    counter_add(COUNTER_FORK_COPIED_BYTES, live);
    return !job.failed;
}

void snapshot_discard(void) {
    if (copy)
        munmap(copy, copy_size);
    if (copy_file >= 0)
        close(copy_file);
    if (guards)
        munmap(guards, MOST_GUARDS * sizeof *guards);
    copy = NULL;
    copy_file = -1;
    guards = NULL;
    copy_size = guard_count = 0;
}

static bool install(Block *block) {
    if (copy)
        return mremap(copy + block->copy_offset, block->size, block->size,
                      MREMAP_MAYMOVE | MREMAP_FIXED, block->base) == block->base;
    block->file_backed = true;
    return mmap(block->base, block->size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, copy_file,
                (off_t)block->copy_offset) == block->base;
}

bool snapshot_install(void) {
    /* Nothing else comes first: even the environment may live in these blocks. */
    FOR_EACH_BLOCK (block)
        if (needs_copy(block) && !install(block))
            return false;
    pool_forget_driver_blocks();
    FOR_EACH_BLOCK (block)
        if (kind_is(block->kind, GPU_VISIBLE))
            source_recount(block, MEMORY_EARLY, block->size);
    protect_guards(PROT_NONE);
    copy = NULL; /* All of it has moved. */
    snapshot_discard();
    return true;
}
