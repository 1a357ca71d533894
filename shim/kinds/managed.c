/* Managed memory, which the driver moves. */
#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/driver/contexts.h"
#include "shim/driver/session.h"
#include "shim/kinds/operations.h"
#include "shim/managed/hints.h"
#include "shim/managed/supply.h"
#include "shim/observe/counters.h"

#include <unistd.h>

static bool available(const Gpus *gpus, bool named, ErrorText *why_not) {
    if (!UMSHIM_MANAGED)
        return log_blame(why_not, "this build has no managed memory");
    if (!gpus->can.managed)
        return log_blame(why_not, "a GPU lacks managed memory");
    if (!named && session.start_rule.pins_memory)
        return log_blame(why_not, "the program %s, for which Linux refuses managed memory",
                         session.start_rule.pins_memory);
    return gpus->can.concurrent || log_blame(why_not, "a GPU lacks concurrent managed access");
}

/* The first part of the span that fits in the room. */
static Span part_that_fits(const Move *move) {
    size_t room = move->room;
    FOR_EACH_GRANULE (at, move->span) {
        if (move->to == CU_DEVICE_CPU || residency_of(at) == move->to)
            continue;
        if (room < GRANULE)
            return (Span){move->span.start, size_max(at, move->span.start)};
        room -= GRANULE;
    }
    return move->span;
}

static CUresult prefetch(Move *move) {
    Span span = part_that_fits(move);
    if (!span_size(span))
        return CUDA_ERROR_OUT_OF_MEMORY;
    contexts_note(move->stream);
    contents_note(span);
    CUresult error = memory_prefetch((void *)span.start, span_size(span), move->to, move->stream);
    if (error)
        return error;
    residency_set(span, move->to);
    move->moved = span_size(span);
    return CUDA_SUCCESS;
}

/* The driver takes a page out of the CPU's page table when it leaves the host. */
static bool is_at_hand(uintptr_t address) {
    size_t page = (size_t)getpagesize();
    int page_table = maps_open_page_table();
    bool present = maps_presence(page_table, align_down(address, page), page) == PAGES_PRESENT;
    maps_close_page_table(page_table);
    return present;
}

static void notice_touches(Span span) {
    size_t page = (size_t)getpagesize();
    Span own = {align_up(span.start, page), align_down(span.end, page)};
    int page_table = -1;
    FOR_EACH_GRANULE (at, own) {
        Span part = span_common(own, (Span){at, at + GRANULE});
        if (part.start >= part.end || residency_of(at) == CU_DEVICE_CPU)
            continue;
        if (page_table < 0 && (page_table = maps_open_page_table()) < 0)
            return;
        if (maps_presence(page_table, part.start, span_size(part)) == PAGES_PRESENT) {
            residency_granule(at)->early_returns = 0;
            residency_set(part, CU_DEVICE_CPU);
            residency_note_touch(part);
            counter_add(COUNTER_RETURNED_BYTES, span_size(part));
        }
    }
    maps_close_page_table(page_table);
}

static bool renew(Span span) {
    hints_forget_freed();
    if (!cu.discard || !residency_next_away(span.start, span.end))
        return false;
    /* Placement learns from the last owner's touches, which the discard would hide. */
    notice_touches(span);
    return residency_next_away(span.start, span.end) && hints_discard(span);
}

/* The driver promises no alignment, hence the granule to spare. */
const KindOperations managed_operations = {
    available,      supply_take, supply_release,  GRANULE,     prefetch, is_at_hand,
    notice_touches, hints_steer, hints_keep_home, hints_fetch, renew};
