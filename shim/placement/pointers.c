#include "shim/placement/pointers.h"

#include "shim/base/lock.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/events.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/small_heap.h"
#include "shim/kinds/operations.h"

/* An object is read until this much of it has held no pointer, so an array of numbers costs one
 * read. Where its end is unknown, what lies beyond belongs to others. */
#define LONGEST_GAP (4 * KIB)
#define LONGEST_GAP_UNBOUNDED 256

/* A struct, its table of parts, a part, and that part's arrays. */
#define DEEPEST 3
#define MOST_READS 4096
#define MOST_WORDS ((size_t)1 << 20)

/* The pointers in an allocation, from when it was last at home. */
typedef struct {
    Span span;
    Words pointers;
} Table;

static Lock lock = LOCK_OF(TABLES);
static SpanSet tables;

static void add_word(Words *list, uintptr_t word) {
    if (list->count == list->room) {
        size_t room = size_max(16, 2 * list->room);
        uintptr_t *words = room > MOST_WORDS ? NULL : next.realloc(list->words, room * sizeof word);
        if (!words)
            return;
        *list = (Words){words, list->count, room};
    }
    list->words[list->count++] = word;
}

void pointers_free(Words *words) {
    next.free(words->words);
    *words = (Words){0};
}

static void add_all(Words *list, const Words *more) {
    for (size_t i = 0; i < more->count; i++)
        add_word(list, more->words[i]);
}

static bool is_at_hand(uintptr_t address) {
    Block *block = block_map_find(address);
    MemoryKind kind = block ? block->kind : MEMORY_EARLY;
    return !kind_is(kind, MOVES) || operations_of(kind)->is_at_hand(address);
}

/* Through the kernel, since the object may end, or be unmapped by another thread, at any time.
 * Returns false if a part was not at hand. */
static bool read_pointers(Span object, Words *pointers) {
    size_t page = (size_t)getpagesize();
    size_t gap = span_size(object) ? LONGEST_GAP : LONGEST_GAP_UNBOUNDED;
    uintptr_t at = align_up(object.start, sizeof at);
    uintptr_t limit = span_size(object) ? align_down(object.end, sizeof at) : UINTPTR_MAX;
    AddressSpace space = address_space();
    uintptr_t words[KIB / 4];
    for (uintptr_t end = size_min(at + gap, limit); at < end;) {
        if (!is_at_hand(at))
            return false;
        size_t bytes = size_min(size_min(end, align_up(at + 1, page)) - at, sizeof words);
        if (!maps_read(words, at, bytes))
            break;
        for (size_t i = 0; i < bytes / sizeof at; i++, at += sizeof at) {
            if (!address_plausible(&space, words[i]))
                continue;
            add_word(pointers, words[i]);
            if (span_size(object) || block_map_find(words[i]))
                end = size_min(at + gap, limit);
        }
    }
    return true;
}

static void forget_tables(Span span) {
    FOR_EACH_SPAN (Table, each, &tables, span) {
        pointers_free(&each->pointers);
        spans_remove(&tables, each);
    }
}

ON_EVENT(freed, (Span span)) {
    lock_take(&lock);
    forget_tables(span);
    lock_release(&lock);
}

typedef struct {
    Words *found;
    Words met; /* in order */
    size_t reads;
} Search;

/* Where a table is not at hand, its last reading stands. */
static void read_allocation(Search *search, const Allocation *allocation, Words *pointers) {
    Span span = allocation_span(allocation);
    bool is_table = allocation->marks & MARK_FOLLOWED;
    Words own = {0};
    bool complete = search->reads++ < MOST_READS && read_pointers(span, &own);
    if (!is_table && !own.count)
        return;
    lock_take(&lock);
    Table *table = spans_find(&tables, span);
    if (complete || (!table && own.count)) {
        forget_tables(span);
        table = own.count ? spans_add(&tables, span, sizeof *table) : NULL;
        if (table) {
            add_all(&table->pointers, &own);
            allocation_mark(allocation, MARK_FOLLOWED);
        }
    }
    if (table)
        add_all(pointers, &table->pointers);
    lock_release(&lock);
    pointers_free(&own);
}

static int compare_words(const void *left, const void *right) {
    uintptr_t a = *(const uintptr_t *)left;
    uintptr_t b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void sort(Words *list) {
    if (list->count)
        qsort(list->words, list->count, sizeof *list->words, compare_words);
}

/* Replaces `*level` by the pointers in what it points to. */
static void descend(Search *search, Words *level, bool last) {
    Allocation allocation;
    for (size_t i = 0; i < level->count; i++)
        if (allocation_find(level->words[i], &allocation))
            level->words[i] = (uintptr_t)allocation.start;
    sort(level);
    Words deeper = {0};
    size_t earlier = search->met.count;
    for (size_t i = 0; i < level->count; i++) {
        uintptr_t word = level->words[i];
        if ((i && word == level->words[i - 1]) ||
            (earlier && bsearch(&word, search->met.words, earlier, sizeof word, compare_words)))
            continue;
        add_word(&search->met, word);
        if (allocation_find(word, &allocation)) {
            add_word(search->found, word);
            if (!last)
                read_allocation(search, &allocation, &deeper);
        } else if (!last && !block_map_find(word) && search->reads++ < MOST_READS) {
            size_t size = small_heap_block_size(word);
            if (size)
                read_pointers((Span){word, word + size}, &deeper);
        }
    }
    sort(&search->met);
    pointers_free(level);
    *level = deeper;
}

void pointers_follow(Span holder, Words *found) {
    Search search = {found};
    Words level = {0};
    Allocation allocation;
    if (allocation_find(holder.start, &allocation)) {
        add_word(&search.met, (uintptr_t)allocation.start);
        read_allocation(&search, &allocation, &level);
    } else {
        if (!span_size(holder))
            holder.end += small_heap_block_size(holder.start);
        read_pointers(holder, &level);
    }
    for (int depth = 1; depth <= DEEPEST && level.count; depth++)
        descend(&search, &level, depth == DEEPEST);
    pointers_free(&level);
    pointers_free(&search.met);
}
