#include "shim/heap/pool.h"

#include "shim/base/guard.h"
#include "shim/base/next.h"
#include "shim/blocks/blocks.h"
#include "shim/blocks/contents.h"
#include "shim/driver/fence.h"
#include "shim/driver/session.h"
#include "shim/heap/early_blocks.h"

/* One list for each size in granules; the last holds all larger blocks. */
#define BIN_COUNT 256
#define SETTLE_INTERVAL MILLISECOND
/* The automatic bound always allows one chunk, and is not worked out for less. */
#define ALWAYS_RETAINED (72 * MIB)
#define SPARSE_FROM (32 * MIB)
/* An ordinary block that was never taken again while this many were freed will not be missed. */
#define STALE_AFTER 32

typedef struct {
    uint64_t occupied[BIN_COUNT / 64];
    Block *bins[BIN_COUNT];
} Shelf;

atomic_bool pool_overdue;

/* All under the block list's lock. */
static Shelf shelves[2 * MEMORY_KINDS];
static size_t used_bytes;   /* of the blocks that are in use */
static size_t unused_bytes; /* their unused ends, and the idle blocks */
static size_t idle_bytes;
static uint64_t idle_count;
static Block *oldest, *newest;
static atomic_bool any_dirty; /* an unused end may hold pages */

static size_t bin_of(size_t size) {
    return size_min(size >> GRANULE_SHIFT, BIN_COUNT - 1);
}

/* A chunk of a kind that moves in pieces has smaller ones, so it serves only as a chunk. */
static size_t shelf_of(MemoryKind kind, bool carved) {
    return 2 * kind + (carved && kind_is(kind, SHIM_PAGED));
}

/* Only an unregistered block changes its kind, so its shelf is noted with it. */
static void shelve(Block *block) {
    Shelf *shelf = &shelves[block->shelf = shelf_of(block->kind, block->carved)];
    size_t bin = bin_of(block->size);
    block->previous_idle = NULL;
    block->next_idle = shelf->bins[bin];
    if (block->next_idle)
        block->next_idle->previous_idle = block;
    shelf->bins[bin] = block;
    shelf->occupied[bin / 64] |= (uint64_t)1 << (bin % 64);
    block->older = newest;
    block->newer = NULL;
    *(newest ? &newest->newer : &oldest) = block;
    newest = block;
    block->idle_order = ++idle_count;
    block->idle_stamp = fence_stamp();
    idle_bytes += block->size;
}

static void unshelve(Block *block) {
    Shelf *shelf = &shelves[block->shelf];
    size_t bin = bin_of(block->size);
    *(block->previous_idle ? &block->previous_idle->next_idle : &shelf->bins[bin]) =
        block->next_idle;
    if (block->next_idle)
        block->next_idle->previous_idle = block->previous_idle;
    if (!shelf->bins[bin])
        shelf->occupied[bin / 64] &= ~((uint64_t)1 << (bin % 64));
    *(block->older ? &block->older->newer : &oldest) = block->newer;
    *(block->newer ? &block->newer->older : &newest) = block->older;
    block->idle_order = 0;
    idle_bytes -= block->size;
}

static Block *best_fit(const Shelf *shelf, size_t least, size_t most) {
    size_t bin = bin_of(least);
    size_t word = bin / 64;
    uint64_t occupied = shelf->occupied[word] & (UINT64_MAX << (bin % 64));
    while (!occupied && ++word < COUNT_OF(shelf->occupied))
        occupied = shelf->occupied[word];
    if (!occupied)
        return NULL;
    bin = word * 64 + (size_t)__builtin_ctzl(occupied);
    Block *best = NULL;
    for (Block *block = shelf->bins[bin]; block; block = block->next_idle) {
        if (block->size >= least && (!best || block->size < best->size))
            best = block;
        if (bin < BIN_COUNT - 1)
            break;
    }
    return best && best->size <= most ? best : NULL;
}

void pool_use(Block *block, size_t used, size_t size) {
    unused_bytes += (size - used) - (block->size - block->used_end);
    used_bytes += used - block->used_end;
    if (used < block->used_end)
        block->dirty_end =
            size_max(block->dirty_end, size_min(block->written_end, block->used_end));
    if (used < block->dirty_end && block_is_plain(block))
        RELAXED_STORE(&any_dirty, true);
    block->used_end = used;
    if (size != block->size)
        source_recount(block, block->kind, size);
}

static void hand_out(Block *block, size_t used) {
    block->written_end = block->dirty_end;
    pool_use(block, used, block->size);
    if (!kind_is(block->kind, GPU_VISIBLE) && !RELAXED_LOAD(&early_blocks_exist))
        early_blocks_exist = true;
}

/* Needs the block list's lock, and early blocks held off. */
static void purge(Block *block) {
    size_t from = block->used_end;
    if (block_is_plain(block) && from < block->size && from < block->dirty_end &&
        !next.madvise(block->base + from, block->size - from, MADV_DONTNEED))
        block->dirty_end = from;
}

void pool_purge(void) {
    if (!RELAXED_LOAD(&any_dirty) || !early_blocks_try_hold_off())
        return;
    blocks_lock();
    any_dirty = false;
    FOR_EACH_BLOCK (block)
        purge(block);
    blocks_unlock();
    early_blocks_allow();
}

/* Blocks may be a quarter too large for their users; beyond that they count as idle too. */
static size_t retained(void) {
    return size_max(idle_bytes, unused_bytes - size_min(unused_bytes, used_bytes / 4));
}

static Block *take_new(const BlockRequest *order, Fallback *why) {
    counter_add(COUNTER_POOL_MISSES, 1);
    pool_purge(); /* Ordinary pages that nobody uses must not add to the peak. */
    BlockMemory wanted = {
        .size = order->fresh, order->kind, .carved = order->carved, .for_calloc = order->zeroed};
    Block *block = source_take(wanted, why);
    if (block || *why == FALLBACK_EXIT)
        return block;
    size_t idle = pool_idle_bytes();
    if (!idle || (*why == FALLBACK_PIN_LIMIT && budget_room() + idle < order->used))
        return NULL;
    pool_trim(0);
    wanted.size = order->used;
    return source_take(wanted, why);
}

/* With none to give, it says in `*keep` how much of the pool is worth keeping beside a new one. */
static Block *take_idle(const BlockRequest *order, bool sparse, size_t *keep) {
    blocks_lock();
    Block *block =
        best_fit(&shelves[shelf_of(order->kind, order->carved)], order->used, order->most);
    /* A new one needs no clearing, and so stays as sparse as its user leaves it. */
    if (block && sparse && contents_mostly_unused(block, span_of(block->base, order->used))) {
        *keep = retained() - block->size;
        block = NULL;
    } else if (block) {
        unshelve(block);
        block->reused = true;
        hand_out(block, order->used);
        RELAXED_STORE(&counters[COUNTER_POOL_HITS], RELAXED_LOAD(&counters[COUNTER_POOL_HITS]) + 1);
    } else if (oldest && block_is_plain(oldest) && !oldest->reused &&
               idle_count - oldest->idle_order > STALE_AFTER &&
               option(OPTION_RETAIN) == VALUE_AUTO) {
        *keep = retained() - oldest->size;
    }
    blocks_unlock();
    return block;
}

Block *pool_take(const BlockRequest *order, Fallback *why) {
    size_t keep = SIZE_MAX;
    bool sparse = order->zeroed && order->used > SPARSE_FROM;
    Block *block = take_idle(order, sparse, &keep);
    if (block)
        return block;
    if (keep != SIZE_MAX)
        pool_trim(keep);
    if (!(block = take_new(order, why)))
        return sparse ? take_idle(order, false, &keep) : NULL;
    blocks_lock();
    used_bytes += block->used_end;
    hand_out(block, order->used);
    blocks_unlock();
    return block;
}

/* The automatic bound grows with the heap, whose swings do too. */
static size_t bound_for(size_t now_retained, size_t now_used) {
    if (option(OPTION_RETAIN) != VALUE_AUTO)
        return option(OPTION_RETAIN);
    size_t bound = size_max(ALWAYS_RETAINED, now_used / 2);
    return now_retained <= bound ? bound : size_max(bound, budget_retain());
}

/* Releases the block list's lock. */
static void unlock_and_keep_bound(void) {
    size_t now_retained = retained();
    size_t now_used = used_bytes;
    blocks_unlock();
    size_t bound = bound_for(now_retained, now_used);
    bool overdue = UNLIKELY(now_retained > bound) && !pool_trim(bound);
    if (overdue != RELAXED_LOAD(&pool_overdue))
        pool_overdue = overdue;
}

void pool_give(Block *block) {
    /* Its pages are worth keeping only once the program has shown that it comes back for them. */
    bool purges = !block->reused && block_is_plain(block) && option(OPTION_RETAIN) == VALUE_AUTO &&
                  early_blocks_try_hold_off();
    if (purges) {
        if (block_is_plain(block) && !next.madvise(block->base, block->size, MADV_DONTNEED))
            block->written_end = 0;
        early_blocks_allow();
    }
    blocks_lock();
    pool_use(block, 0, block->size);
    shelve(block);
    unlock_and_keep_bound();
}

void pool_settle(void) {
    static _Atomic uint64_t next_try;
    uint64_t now = clock_now();
    if (now < RELAXED_LOAD(&next_try))
        return;
    RELAXED_STORE(&next_try, now + SETTLE_INTERVAL);
    blocks_lock();
    unlock_and_keep_bound();
}

static BlockMemory withdraw(Block *block) {
    unshelve(block);
    unused_bytes -= block->size;
    return source_withdraw(block);
}

bool pool_trim(size_t keep) {
    uint64_t safe_below = 0; /* blocks with a lower stamp are out of the GPU's use */
    while (!guard_depth && early_blocks_try_hold_off()) {
        blocks_lock();
        Block *block = retained() > keep ? oldest : NULL;
        uint64_t stamp = block ? block->idle_stamp : 0;
        BlockMemory memory = block && stamp < safe_below ? withdraw(block) : (BlockMemory){0};
        blocks_unlock();
        early_blocks_allow();
        if (!block)
            return true;
        if (memory.size)
            source_release(&memory);
        else if (fence_passed(stamp))
            safe_below = stamp + 1;
        else
            break;
    }
    return false;
}

size_t pool_idle_bytes(void) {
    blocks_lock();
    size_t bytes = idle_bytes;
    blocks_unlock();
    return bytes;
}

void pool_forget_driver_blocks(void) {
    for (Block *block = blocks_first(), *following = NULL; block; block = following) {
        following = block->next;
        if (block->idle_order && kind_is(block->kind, GPU_VISIBLE) && !block->inherited) {
            BlockMemory memory = withdraw(block);
            source_release(&memory);
        }
    }
}
