#include "shim/hostmem/copies.h"

#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/driver/fence.h"
#include "shim/driver/host_time.h"
#include "shim/driver/submission.h"
#include "shim/heap/heap.h"
#include "shim/hostmem/bounce.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/table.h"
#include "shim/migrating/loans.h"
#include "shim/observe/counters.h"
#include "shim/process/objects.h"

/* Smaller copies of ordinary memory by a runtime are mostly of its own tables. */
#define COUNTED_FROM (64 * KIB)

static bool is_registered_by_program(Span span) {
    Registration own;
    return table_find_registration(span, &own) && span_contains(own.span, span);
}

Transfer transfer_begin(CUstream stream, bool async, const void *caller) {
    return (Transfer){stream, async, objects_role(caller) == CODE_OFFLOAD, .claims = table_claims};
}

bool transfer_was_overtaken(Transfer *transfer, CUresult result) {
    size_t claims = table_claims;
    bool overtaken = false;
    for (size_t i = 0; claims != transfer->claims && i < transfer->outside_count; i++)
        overtaken |= table_touches(transfer->outside[i]);
    transfer->claims = claims;
    transfer->outside_count = 0;
    transfer->must_wait |= overtaken;
    return overtaken && result == CUDA_ERROR_INVALID_VALUE;
}

static void note_outside(Transfer *transfer, Span span) {
    Span *last = &transfer->outside[COUNT_OF(transfer->outside) - 1];
    if (transfer->outside_count < COUNT_OF(transfer->outside))
        transfer->outside[transfer->outside_count++] = span;
    else
        *last = (Span){size_min(last->start, span.start), size_max(last->end, span.end)};
}

/* How many of the first bytes of `span` are all in one range, or all in none. */
static size_t run_in_table(Transfer *transfer, Span span, bool *inside) {
    if (!transfer->uses_ranges && ranges_underlie(span)) {
        ranges_begin_use();
        transfer->uses_ranges = true;
    }
    Range range;
    bool found = transfer->uses_ranges && table_find_range(span, &range);
    while (found && range.state == RANGE_STALE && !guard_depth) {
        if (transfer->must_wait && !capture_holds(transfer->stream))
            fence_wait_for_stream(transfer->stream);
        ranges_end_use();
        ranges_drop_stale(true);
        ranges_begin_use();
        found = table_find_range(span, &range);
    }
    *inside = found && range.span.start <= span.start;
    if (found)
        span.end = size_min(span.end, *inside ? range.span.end : range.span.start);
    if (!*inside)
        note_outside(transfer, span);
    return span_size(span);
}

size_t transfer_operand(Transfer *transfer, Span span) {
    if (span.end <= span.start)
        return span_size(span);
    Block *block = block_map_find(span.start);
    if (block)
        heap_register_early_blocks();
    if (block && kind_is(block->kind, SHIM_PAGED) && !transfer->submitting) {
        transfer->submitting = true;
        contexts_note(transfer->stream);
        submission_begin();
        loans_before_work();
    }
    bool ours = block && kind_is(block->kind, GPU_VISIBLE);
    size_t run = ours ? size_min(span.end, block_span(block).end) - span.start
                      : run_in_table(transfer, span, &ours);
    if (!ours)
        return run;
    if (block && kind_is(block->kind, DEMAND_PAGED))
        contents_note((Span){span.start, span.start + run});
    bool overlaps = transfer->async && is_registered_by_program(span);
    if (overlaps || !block)
        contexts_note(transfer->stream);
    transfer->must_wait |= !overlaps;
    if (block || !transfer->by_runtime || span_size(span) >= COUNTED_FROM)
        counter_add(COUNTER_COPIED_BYTES, run);
    return run;
}

CUresult transfer_finish(Transfer *transfer) {
    transfer_was_overtaken(transfer, transfer->result);
    bounce_return(transfer->bounce);
    if (!transfer->result && transfer->must_wait && !capture_holds(transfer->stream))
        transfer->result = fence_wait_for_stream(transfer->stream);
    else if (!transfer->result && transfer->should_wait && !capture_holds(transfer->stream) &&
             !kernel_use_wait_for(transfer->stream))
        LOG_ONCE(LOG_WARN, "a batch of uploads returned before it had read its sources, which must "
                           "stay as they are until its stream gets there");
    if (transfer->must_wait || !transfer->async)
        submission_note_wait();
    if (transfer->submitting)
        submission_end();
    if (transfer->uses_ranges)
        ranges_end_use();
    return transfer->result;
}

CUresult transfer_finish_queued(Transfer *transfer) {
    contexts_note(transfer->stream);
    transfer_was_overtaken(transfer, transfer->result);
    transfer->must_wait = false;
    return transfer_finish(transfer);
}

/* Before the operands are noted, since the driver will not see this one. What a runtime uploads
 * from ordinary memory has a device copy, so kernels do not write it. */
static bool bounces(Transfer *transfer, Span source, size_t bytes, uintptr_t to) {
    Block *block = transfer->async ? block_map_find(source.start) : NULL;
    if (block)
        heap_register_early_blocks();
    bool ours =
        block ? kind_is(block->kind, GPU_VISIBLE) : transfer->async && table_touches(source);
    if (!ours || is_registered_by_program(source) || block_map_find(to))
        return false;
    transfer->bounce =
        bounce_take(bytes, transfer->stream, kernels_use_host && (block || !transfer->by_runtime));
    if (transfer->bounce && block) {
        transfer_operand(transfer, source); /* Inside a submission, a touch does not wait. */
        transfer->must_wait = false;
    }
    return transfer->bounce != NULL;
}

/* A copy between host buffers is complete on return, even when the program has registered both. */
static bool is_between_hosts(uintptr_t one, uintptr_t other) {
    Block *block = block_map_find(one);
    return block && kind_is(block->kind, MOVES) &&
           (block_map_find(other) || memory_type(other) == CU_MEMORYTYPE_HOST);
}

void transfer_pair(Transfer *transfer, uintptr_t to, uintptr_t from) {
    if (!transfer->must_wait)
        transfer->must_wait = is_between_hosts(to, from) || is_between_hosts(from, to);
}

static CUresult copy_by_route(const Linear *copy, Route route) {
    CUstream stream = copy->transfer.stream;
    if (route == ROUTE_UPLOAD)
        return cu.upload_async(copy->to, copy->from, copy->bytes, stream);
    if (route == ROUTE_DOWNLOAD)
        return cu.download_async(copy->to, copy->from, copy->bytes, stream);
    if (route == ROUTE_BY_GPU)
        return cu.copy_async(copy->to, copy->from, copy->bytes, stream);
    CUDA_MEMCPY3D row = {.width = copy->bytes, .height = 1, .depth = 1};
    row.to = row.from =
        (CUmemcpy3DSide){.type = CU_MEMORYTYPE_HOST, .pitch = copy->bytes, .height = 1};
    row.to.host = (void *)copy->to;
    row.from.host = (void *)copy->from;
    return cu.copy_3d_async(&row, stream);
}

static bool next_piece(Linear *copy, Route *route) {
    Transfer *transfer = &copy->transfer;
    bool first = !copy->begun;
    if (!first && !transfer_was_overtaken(transfer, transfer->result)) {
        copy->remaining -= copy->bytes;
        if (transfer->result || !copy->remaining)
            return false;
        copy->to += copy->bytes;
        copy->from += copy->bytes;
    }
    copy->begun = true;
    copy->bytes = copy->remaining;
    Span source = {copy->from, copy->from + copy->bytes};
    if (first && copy->host_source && bounces(transfer, source, copy->bytes, copy->to))
        copy->from = (uintptr_t)memcpy(transfer->bounce, (const void *)copy->from, copy->bytes);
    copy->direction.recorded = capture_holds(transfer->stream);
    *route = direction_route(copy->direction, copy->to, copy->from, &copy->bytes);
    if (!copy->to_is_offset)
        copy->bytes = transfer_operand(transfer, (Span){copy->to, copy->to + copy->bytes});
    if (!copy->from_is_offset)
        copy->bytes = transfer_operand(transfer, (Span){copy->from, copy->from + copy->bytes});
    transfer_pair(transfer, copy->to, copy->from);
    return true;
}

bool linear_next(Linear *copy) {
    for (Route route = ROUTE_AS_CALLED; next_piece(copy, &route);) {
        if (route == ROUTE_AS_CALLED || route == copy->direction.named)
            return true;
        copy->transfer.result = copy_by_route(copy, route);
    }
    return false;
}

CUresult linear_finish(Linear *copy) {
    CUresult result = transfer_finish(&copy->transfer);
    host_time_leave_out(copy->began);
    return result;
}

CUresult linear_copy_apart(Transfer *transfer, uintptr_t to, uintptr_t from, size_t bytes) {
    Linear piece = {*transfer, to, from, .remaining = bytes, {ROUTE_BY_GPU}};
    while (linear_next(&piece))
        piece.transfer.result = copy_by_route(&piece, ROUTE_BY_GPU);
    *transfer = piece.transfer;
    return transfer->result;
}

size_t shaped_extent(size_t width, size_t height, size_t depth, size_t pitch, size_t layer_rows) {
    return width && height && depth ? ((depth - 1) * layer_rows + height - 1) * pitch + width : 0;
}

static uintptr_t *side_address(CUmemcpy3DSide *side) {
    return side->type == CU_MEMORYTYPE_HOST ? (uintptr_t *)&side->host : &side->device;
}

/* The driver checks the range from the base address, so a part gets a base of its own. */
static void rebase(CUmemcpy3DSide *side) {
    if (side->type == CU_MEMORYTYPE_ARRAY)
        return;
    *side_address(side) += (side->z * side->height + side->y) * side->pitch + side->x;
    side->x = side->y = side->z = 0;
}

/* How many bytes of the side's first row can go in one call; SIZE_MAX if all of the side can. */
static size_t side_run(Shaped *copy, const CUDA_MEMCPY3D *part, CUmemcpy3DSide side) {
    if (side.type == CU_MEMORYTYPE_ARRAY)
        return SIZE_MAX;
    rebase(&side);
    size_t extent = shaped_extent(part->width, part->height, part->depth, side.pitch, side.height);
    size_t run = transfer_operand(&copy->transfer, span_of((void *)*side_address(&side), extent));
    return run == extent ? SIZE_MAX : run;
}

static CUresult issue_part(Shaped *copy, CUDA_MEMCPY3D part) {
    uintptr_t to = part.to.type == CU_MEMORYTYPE_ARRAY ? 0 : *side_address(&part.to);
    uintptr_t from = part.from.type == CU_MEMORYTYPE_ARRAY ? 0 : *side_address(&part.from);
    transfer_pair(&copy->transfer, to, from);
    /* The driver may refuse a host's pitch between what it takes for two device arrays. */
    CUDA_MEMCPY3D named = part;
    CUresult result = direction_name_sides(&named, capture_holds(copy->transfer.stream))
                          ? copy->issue(copy, &named)
                          : CUDA_ERROR_INVALID_VALUE;
    return result == CUDA_ERROR_INVALID_VALUE ? copy->issue(copy, &part) : result;
}

static CUresult copy_part(Shaped *copy, CUDA_MEMCPY3D part) {
    size_t run = size_min(side_run(copy, &part, part.to), side_run(copy, &part, part.from));
    if (run == SIZE_MAX) {
        CUresult result = issue_part(copy, part);
        return transfer_was_overtaken(&copy->transfer, result) ? copy_part(copy, part) : result;
    }

    CUDA_MEMCPY3D rest = part;
    if (part.depth > 1) {
        part.depth /= 2;
        rest.depth -= part.depth;
        rest.to.z += part.depth;
        rest.from.z += part.depth;
    } else if (part.height > 1) {
        part.height /= 2;
        rest.height -= part.height;
        rest.to.y += part.height;
        rest.from.y += part.height;
    } else {
        part.width = run;
        rest.width -= run;
        rest.to.x += run;
        rest.from.x += run;
    }
    CUDA_MEMCPY3D *halves[] = {&part, &rest};
    CUresult error = CUDA_SUCCESS;
    for (size_t i = 0; !error && i < COUNT_OF(halves); i++) {
        rebase(&halves[i]->to);
        rebase(&halves[i]->from);
        error = copy_part(copy, *halves[i]);
    }
    return error;
}

/* The rows are packed, since a column of a large array is small. */
static void bounce_rows(Transfer *transfer, CUDA_MEMCPY3D *copy) {
    CUmemcpy3DSide from = copy->from;
    bool valid = from.pitch >= copy->width && (copy->depth == 1 || from.height >= copy->height);
    if (from.type == CU_MEMORYTYPE_ARRAY || from.type == CU_MEMORYTYPE_DEVICE || !valid)
        return;
    rebase(&from);
    const char *rows = (const char *)*side_address(&from);
    size_t extent = shaped_extent(copy->width, copy->height, copy->depth, from.pitch, from.height);
    uintptr_t to = copy->to.type == CU_MEMORYTYPE_ARRAY ? 0 : *side_address(&copy->to);
    if (!bounces(transfer, span_of(rows, extent), copy->width * copy->height * copy->depth, to))
        return;
    char *packed = transfer->bounce;
    for (size_t z = 0; z < copy->depth; z++)
        for (size_t y = 0; y < copy->height; y++)
            packed = mempcpy(packed, rows + (z * from.height + y) * from.pitch, copy->width);
    from.pitch = copy->width;
    from.height = copy->height;
    *side_address(&from) = (uintptr_t)transfer->bounce;
    copy->from = from;
}

CUresult shaped_copy(Shaped *copy, CUDA_MEMCPY3D whole) {
    bounce_rows(&copy->transfer, &whole);
    return copy->transfer.result = copy_part(copy, whole);
}

static CUresult issue_apart(const Shaped *copy, const CUDA_MEMCPY3D *part) {
    return cu.copy_3d_async(part, copy->transfer.stream);
}

CUresult shaped_copy_apart(Transfer *transfer, CUDA_MEMCPY3D whole) {
    Shaped copy = {*transfer, issue_apart};
    CUresult result = copy_part(&copy, whole);
    *transfer = copy.transfer;
    return result;
}
