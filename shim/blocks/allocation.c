#include "shim/blocks/allocation.h"

#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"

/* A record is one word: size, offset within its unit, marks. */
#define OFFSET_SHIFT 12
#define SIZE_SHIFT 24
#define MARKS_MASK ((1U << OFFSET_SHIFT) - 1)

#define WORD_BITS 64

struct ChunkIndex {
    unsigned shift;
    size_t units;
    size_t mapped_bytes;
    _Atomic size_t longest;    /* bounds the search back from an interior pointer */
    _Atomic uint64_t *records; /* one a unit */
    _Atomic uint64_t starts[]; /* one bit a unit */
};

static const unsigned grain_shifts[GRAIN_COUNT] = {[GRAIN_FINE] = 6, [GRAIN_PAGE] = 12};

size_t allocation_unit(Grain grain) {
    return (size_t)1 << grain_shifts[grain];
}

ChunkIndex *allocation_chunk_index(Block *block, Grain grain) {
    size_t units = block->size >> grain_shifts[grain];
    ChunkIndex *chunk_index = block->indexes[grain];
    if (chunk_index && chunk_index->units >= units)
        return chunk_index;
    size_t words = units / WORD_BITS;
    size_t bytes = sizeof *chunk_index + (words + units) * sizeof(uint64_t);
    chunk_index = maps_create(bytes, 0);
    if (!chunk_index)
        return NULL;
    chunk_index->shift = grain_shifts[grain];
    chunk_index->units = units;
    chunk_index->mapped_bytes = bytes;
    chunk_index->records = chunk_index->starts + words;
    return block->indexes[grain] = chunk_index;
}

void allocation_discard_indexes(Block *block) {
    size_t header = (size_t)getpagesize();
    for (Grain grain = 0; grain < GRAIN_COUNT; grain++) {
        ChunkIndex *chunk_index = block->indexes[grain];
        if (chunk_index)
            next.madvise((char *)chunk_index + header, chunk_index->mapped_bytes - header,
                         MADV_DONTNEED);
    }
}

static void note_size(ChunkIndex *chunk_index, size_t size) {
    if (chunk_index && size > RELAXED_LOAD(&chunk_index->longest))
        RELAXED_STORE(&chunk_index->longest, size);
}

static void flip_start(ChunkIndex *chunk_index, size_t unit) {
    _Atomic uint64_t *word = &chunk_index->starts[unit / WORD_BITS];
    RELAXED_STORE(word, RELAXED_LOAD(word) ^ ((uint64_t)1 << (unit % WORD_BITS)));
}

void allocation_add(Block *block, char *start, size_t size) {
    uint64_t record = (uint64_t)size << SIZE_SHIFT | MARK_LIVE;
    ChunkIndex *chunk_index = block->chunk_index;
    if (!chunk_index) {
        RELAXED_STORE(&block->direct_start, start);
        atomic_store_explicit(&block->direct_record, record, memory_order_release);
        return;
    }
    size_t offset = (size_t)(start - block->base);
    size_t unit = offset >> chunk_index->shift;
    note_size(chunk_index, size);
    RELAXED_STORE(&chunk_index->records[unit], record | (offset - (unit << chunk_index->shift))
                                                            << OFFSET_SHIFT);
    flip_start(chunk_index, unit);
}

void allocation_resize(const Allocation *allocation, size_t size) {
    note_size(allocation->block->chunk_index, size);
    uint64_t kept = RELAXED_LOAD(allocation->record) & ((1U << SIZE_SHIFT) - 1);
    RELAXED_STORE(allocation->record,
                  (uint64_t)size << SIZE_SHIFT | (kept & ~(uint64_t)MARKS_OF_PLACEMENT));
}

void allocation_remove(const Allocation *allocation) {
    if (!atomic_exchange(allocation->record, 0))
        log_fatal("free(%p): two threads freed it at once", (void *)allocation->start);
    ChunkIndex *chunk_index = allocation->block->chunk_index;
    if (chunk_index)
        flip_start(chunk_index, (size_t)(allocation->record - chunk_index->records));
}

static bool read_record(Block *block, ChunkIndex *chunk_index, size_t unit,
                        Allocation *allocation) {
    _Atomic uint64_t *place = chunk_index ? &chunk_index->records[unit] : &block->direct_record;
    uint64_t record = atomic_load_explicit(place, memory_order_acquire);
    size_t offset = (record & ((1U << SIZE_SHIFT) - 1)) >> OFFSET_SHIFT;
    *allocation = (Allocation){
        .block = block,
        .start = chunk_index ? block->base + (unit << chunk_index->shift) + offset
                             : RELAXED_LOAD(&block->direct_start),
        .size = record >> SIZE_SHIFT,
        .marks = record & MARKS_MASK,
        .record = place,
    };
    return record != 0;
}

bool allocation_at(Block *block, const void *start, Allocation *allocation) {
    ChunkIndex *chunk_index = block->chunk_index;
    size_t unit =
        chunk_index ? ((uintptr_t)start - (uintptr_t)block->base) >> chunk_index->shift : 0;
    return (!chunk_index || unit < chunk_index->units) &&
           read_record(block, chunk_index, unit, allocation) && allocation->start == start;
}

/* The last start at or before `unit`, or SIZE_MAX. */
static size_t start_before(ChunkIndex *chunk_index, size_t unit) {
    size_t reach = (RELAXED_LOAD(&chunk_index->longest) >> chunk_index->shift) + 1;
    size_t lowest = (unit - size_min(unit, reach)) / WORD_BITS;
    size_t index = unit / WORD_BITS;
    uint64_t word =
        RELAXED_LOAD(&chunk_index->starts[index]) & (UINT64_MAX >> (63 - unit % WORD_BITS));
    while (!word && index > lowest)
        word = RELAXED_LOAD(&chunk_index->starts[--index]);
    return word ? index * WORD_BITS + floor_log2(word) : SIZE_MAX;
}

static bool find_in(Block *block, uintptr_t address, Allocation *allocation) {
    ChunkIndex *chunk_index = block->chunk_index;
    size_t unit = 0;
    if (chunk_index) {
        unit = (address - (uintptr_t)block->base) >> chunk_index->shift;
        if (unit >= chunk_index->units || (unit = start_before(chunk_index, unit)) == SIZE_MAX)
            return false;
    }
    return read_record(block, chunk_index, unit, allocation) &&
           address - (uintptr_t)allocation->start < allocation->size;
}

bool allocation_find(uintptr_t address, Allocation *allocation) {
    Block *block = block_map_find(address);
    return block && find_in(block, address, allocation);
}

bool allocation_mark(const Allocation *allocation, unsigned marks) {
    uint64_t record = RELAXED_LOAD(allocation->record);
    while (record && (record & marks) != marks)
        if (atomic_compare_exchange_weak(allocation->record, &record, record | marks))
            return true;
    return false;
}

void allocation_unmark(const Allocation *allocation, unsigned marks) {
    *allocation->record &= ~(uint64_t)marks;
}

bool allocation_any_marked(Span span, unsigned marks) {
    Block *block = block_map_find(span.start);
    for (Allocation each = {0}; block && allocation_next(block, span, &each);)
        if (each.marks & marks)
            return true;
    return false;
}

bool allocation_next(Block *block, Span within, Allocation *allocation) {
    ChunkIndex *chunk_index = block->chunk_index;
    bool first = !allocation->block;
    if (!chunk_index)
        return first && read_record(block, NULL, 0, allocation) &&
               span_overlaps(allocation_span(allocation), within);
    if (first && find_in(block, within.start, allocation))
        return true;

    size_t unit = first ? (within.start - (uintptr_t)block->base) >> chunk_index->shift
                        : (size_t)(allocation->record - chunk_index->records) + 1;
    size_t end = size_min(((within.end - 1 - (uintptr_t)block->base) >> chunk_index->shift) + 1,
                          chunk_index->units);
    while (unit < end) {
        uint64_t word = RELAXED_LOAD(&chunk_index->starts[unit / WORD_BITS]) >> (unit % WORD_BITS);
        unit = word ? unit + (size_t)__builtin_ctzl(word) : align_up(unit + 1, WORD_BITS);
        if (word && unit < end) {
            if (read_record(block, chunk_index, unit, allocation) &&
                span_overlaps(allocation_span(allocation), within))
                return true;
            unit++;
        }
    }
    return false;
}
