#include "shim/placement/requests.h"

#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/blocks/residency.h"
#include "shim/driver/contexts.h"
#include "shim/driver/session.h"
#include "shim/heap/call_sites.h"
#include "shim/hostmem/table.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"
#include "shim/placement/policy.h"

static void set_mark(Block *block, Span span, unsigned mark, bool set) {
    for (Allocation each = {0}; allocation_next(block, span, &each);)
        if (set)
            allocation_mark(&each, mark);
        else
            allocation_unmark(&each, mark);
}

static void set_preference(Block *block, Span span, bool home, bool gpu) {
    set_mark(block, span, MARK_STEERED, home);
    set_mark(block, span, MARK_WATCHED, true);
    FOR_EACH_GRANULE (at, span)
        residency_granule(at)->preferred = gpu;
}

static CUresult move_for_program(Destination *destination, Block *block, Span span, CUdevice to) {
    if (to < CU_DEVICE_CPU || to >= session.gpus.count || !moves_prepare(destination))
        return CUDA_ERROR_NOT_PERMITTED;
    Move move = {span_common(span, block_span(block)), to, .by_program = true};
    move.room = to == CU_DEVICE_CPU ? 0 : moves_room(destination);
    if (to != CU_DEVICE_CPU && kind_is(block->kind, SHIM_PAGED))
        policy_start_afresh(move.span);
    return moves_make(destination, block->kind, &move);
}

CUresult requests_move(Destination *destination, const Allocation *allocation, Span span,
                       CUdevice to) {
    return move_for_program(destination, allocation->block, span, to);
}

/* A driver that pages on demand does the rest, so the policy leaves that memory to the program.
 * Other memory would then stay wherever the CPU last left it. */
static bool is_for_the_driver(Block *block, Span span, CUstream stream) {
    if (!block || span.end <= span.start)
        return true;
    if (!kind_is(block->kind, DEMAND_PAGED))
        return choice_leaves_alone();
    contents_note(span_common(span, block_span(block)));
    set_mark(block, span, MARK_STEERED, true);
    contexts_note(stream);
    return true;
}

bool requests_prefetch(Span span, CUdevice device, CUstream stream) {
    Block *block = block_map_find(span.start);
    if (is_for_the_driver(block, span, stream))
        return true;
    if (kind_is(block->kind, MOVES))
        move_for_program(&(Destination){stream, device, true}, block, span, device);
    return false;
}

bool requests_advise(Span span, int advice, CUdevice device) {
    Block *block = block_map_find(span.start);
    if (is_for_the_driver(block, span, CU_STREAM_LEGACY))
        return true;
    bool prefers = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION;
    if (kind_is(block->kind, MOVES) &&
        (prefers || advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION))
        set_preference(block, span_common(span, block_span(block)),
                       prefers && device == CU_DEVICE_CPU, prefers && device != CU_DEVICE_CPU);
    if (prefers)
        requests_prefetch(span, device, CU_STREAM_LEGACY);
    return false;
}

bool requests_discard(Span span, CUstream stream) {
    Block *block = block_map_find(span.start);
    if (!is_for_the_driver(block, span, stream))
        return false;
    if (block && kind_is(block->kind, DEMAND_PAGED))
        residency_set(span_common(span, block_span(block)), CU_DEVICE_CPU);
    return true;
}

void requests_register(Span span) {
    Allocation allocation;
    if (!allocation_find(registration_middle(span), &allocation))
        return;
    call_sites_note_host_use(&allocation);
    if (!kind_is(allocation.block->kind, DEMAND_PAGED)) {
        requests_pin(span, false);
        return;
    }
    allocation_mark(&allocation, MARK_STEERED);
    span = span_common(span, allocation_span(&allocation));
    operations_of(allocation.block->kind)->keep_home(span);
    operations_of(allocation.block->kind)->fetch(span);
}

void requests_note_cpu_use(Span span) {
    Block *block = block_map_find(span.start);
    if (block && kind_is(block->kind, DEMAND_PAGED))
        operations_of(block->kind)->notice_touches(span_common(span, block_span(block)));
}

CUresult requests_pin(Span span, bool needed) {
    Block *block = block_map_find(span.start);
    if (!block || !kind_is(block->kind, SHIM_PAGED))
        return CUDA_SUCCESS;
    Move move = {span_common(span, block_span(block)), CU_DEVICE_CPU, .needed = needed};
    return operations_of(block->kind)->move(&move);
}
