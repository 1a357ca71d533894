#include "shim/hostmem/copies.h"

#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/residency.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/driver/fence.h"
#include "shim/driver/host_time.h"
#include "shim/driver/submission.h"
#include "shim/heap/heap.h"
#include "shim/hostmem/host_ranges.h"
#include "shim/hostmem/program_ranges.h"
#include "shim/hostmem/reach.h"
#include "shim/migrating/loans.h"
#include "shim/observe/counters.h"

/* The driver stages a small pageable upload at once, without waiting for the stream's earlier
 * work, which may itself be waiting for the host. From 4 MiB it blocks. */
#define ALWAYS_BOUNCED (64 * KIB)
#define MOST_BOUNCED (4 * MIB)

static bool is_registered_by_program(Span span) {
    Registration own;
    return program_ranges_find(span, &own) && span_contains(own.span, span);
}

Transfer transfer_begin(CUstream stream, bool async) {
    return (Transfer){.stream = stream, .async = async, .openings = host_ranges_begin_copy()};
}

/* After a call of the driver's. If another thread has just opened a window, that call may have been
 * left running, or been refused for crossing its edge. Returns whether to make it again. */
static bool was_overtaken(Transfer *transfer, CUresult result) {
    size_t openings = host_ranges_openings();
    bool changed = openings != transfer->openings;
    transfer->openings = openings;
    transfer->must_wait |= changed;
    return changed && result == CUDA_ERROR_INVALID_VALUE;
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
                      : host_ranges_run(span, &ours);
    if (!ours)
        return run;
    bool overlaps = transfer->async && is_registered_by_program(span);
    if (overlaps || !block)
        contexts_note(transfer->stream);
    transfer->must_wait |= !overlaps;
    counter_add(COUNTER_COPIED_BYTES, run);
    return run;
}

void transfer_whole_operand(Transfer *transfer, Span span) {
    if (transfer_operand(transfer, span) < span_size(span))
        host_ranges_close(span);
}

CUresult transfer_finish(Transfer *transfer) {
    was_overtaken(transfer, transfer->result);
    if (!transfer->result && transfer->must_wait && !capture_holds(transfer->stream))
        transfer->result = fence_wait_for_stream(transfer->stream);
    if (transfer->must_wait || !transfer->async)
        submission_note_wait();
    if (transfer->submitting)
        submission_end();
    host_ranges_end_copy();
    return transfer->result;
}

/* Hands the driver a pageable copy of the source, unless an earlier kernel may be writing it. */
static void consider_bounce(Linear *copy) {
    Transfer *transfer = &copy->transfer;
    if (!transfer->async || !transfer->must_wait || !copy->host_source || reach_host_named ||
        copy->bytes != copy->remaining || copy->bytes >= MOST_BOUNCED || block_map_find(copy->to) ||
        capture_holds(transfer->stream) ||
        (copy->bytes > ALWAYS_BOUNCED && fence_stream_idle(transfer->stream)))
        return;
    copy->bounce = next.malloc(copy->bytes);
    if (copy->bounce)
        copy->from = (uintptr_t)memcpy(copy->bounce, (const void *)copy->from, copy->bytes);
}

/* A copy between host buffers is complete on return, even when the program has registered both. */
static bool is_between_hosts(uintptr_t one, uintptr_t other) {
    Block *block = block_map_find(one);
    return block && kind_is(block->kind, MOVES) &&
           (block_map_find(other) || memory_type(other) == CU_MEMORYTYPE_HOST);
}

static void cut_at_residency(Linear *copy) {
    uintptr_t start = block_map_find(copy->to) ? copy->to : copy->from;
    uintptr_t end = align_up(start + 1, GRANULE);
    while (end < start + copy->bytes && residency_of(end) == residency_of(start))
        end += GRANULE;
    copy->bytes = size_min(copy->bytes, end - start);
    copy->on_gpu = residency_of(start) != CU_DEVICE_CPU;
}

/* A call that names it as the host's would have the CPU fetch it. */
CUresult linear_copy_on_gpu(const Linear *copy) {
    return cu.copy_async(copy->to, copy->from, copy->bytes, copy->transfer.stream);
}

bool linear_next(Linear *copy) {
    Transfer *transfer = &copy->transfer;
    bool first = !copy->begun;
    if (!first && !was_overtaken(transfer, transfer->result)) {
        copy->remaining -= copy->bytes;
        if (transfer->result || !copy->remaining)
            return false;
        copy->to += copy->bytes;
        copy->from += copy->bytes;
    }
    copy->begun = true;
    copy->bytes = transfer_operand(transfer, (Span){copy->to, copy->to + copy->remaining});
    copy->bytes = transfer_operand(transfer, (Span){copy->from, copy->from + copy->bytes});
    if (first)
        consider_bounce(copy);
    if (copy->partly_on_gpu && !copy->bounce)
        cut_at_residency(copy);
    if (!transfer->must_wait)
        transfer->must_wait =
            is_between_hosts(copy->to, copy->from) || is_between_hosts(copy->from, copy->to);
    return true;
}

CUresult linear_finish(Linear *copy) {
    if (copy->bounce)
        copy->transfer.must_wait = host_ranges_touch(span_of(copy->bounce, copy->bytes));
    CUresult result = transfer_finish(&copy->transfer);
    next.free(copy->bounce);
    host_time_leave_out(copy->began);
    return result;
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

static CUresult copy_part(Shaped *copy, CUDA_MEMCPY3D part) {
    size_t run = size_min(side_run(copy, &part, part.to), side_run(copy, &part, part.from));
    if (run == SIZE_MAX) {
        CUresult result = copy->issue(copy, &part);
        return was_overtaken(&copy->transfer, result) ? copy_part(copy, part) : result;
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

CUresult shaped_copy(Shaped *copy, const CUDA_MEMCPY3D *whole) {
    copy->transfer.result = whole ? copy_part(copy, *whole) : copy->issue(copy, NULL);
    return transfer_finish(&copy->transfer);
}
