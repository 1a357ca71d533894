/* Managed memory, which the driver moves. */
#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/residency.h"
#include "shim/driver/contexts.h"
#include "shim/kinds/operations.h"
#include "shim/observe/counters.h"

#include <fcntl.h>
#include <unistd.h>

static bool available(const Gpus *gpus, bool named, ErrorText *why_not) {
    (void)named;
    if (!UMSHIM_MANAGED)
        return log_blame(why_not, "this build has no managed memory");
    if (!gpus->can.managed)
        return log_blame(why_not, "a GPU lacks managed memory");
    return gpus->can.concurrent || log_blame(why_not, "a GPU lacks concurrent managed access");
}

static CUresult obtain(BlockMemory *memory) {
    CUdeviceptr address = 0;
    CUresult error = CUDA_ERROR_NOT_SUPPORTED;
#if UMSHIM_MANAGED
    error = cu.managed_allocate(&address, memory->size + GRANULE, CU_MEM_ATTACH_GLOBAL);
#endif
    memory->handle = (void *)address;
    memory->base = (char *)align_up(address, GRANULE);
    if (error || residency_add(span_of(memory->base, memory->size)))
        return error;
    cu.device_free(address);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult release(const BlockMemory *memory) {
    residency_set(span_of(memory->base, memory->size), CU_DEVICE_CPU);
    return cu.device_free((CUdeviceptr)memory->handle);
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
    int page_table = open(MAPS_PAGE_TABLE, O_RDONLY | O_CLOEXEC);
    if (page_table < 0)
        return false;
    bool present = maps_any_present(page_table, align_down(address, page), page);
    close(page_table);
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
        if (page_table < 0 && (page_table = open(MAPS_PAGE_TABLE, O_RDONLY | O_CLOEXEC)) < 0)
            return;
        if (maps_any_present(page_table, part.start, span_size(part))) {
            residency_set(part, CU_DEVICE_CPU);
            residency_note_touch(part);
            counter_add(COUNTER_RETURNED_BYTES, span_size(part));
        }
    }
    if (page_table >= 0)
        close(page_table);
}

static bool has_own_hints(uintptr_t granule) {
    return allocation_any_marked((Span){granule, granule + GRANULE}, MARK_STEERED);
}

static void steer(Span span, CUdevice device, bool home) {
    span.start += has_own_hints(span.start) ? GRANULE : 0;
    span.end -= has_own_hints(span.end - GRANULE) ? GRANULE : 0;
    if (span.start >= span.end)
        return;
    memory_advise((void *)span.start, span_size(span),
                  home ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION
                       : CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
                  CU_DEVICE_CPU);
    memory_advise((void *)span.start, span_size(span),
                  home ? CU_MEM_ADVISE_SET_ACCESSED_BY : CU_MEM_ADVISE_UNSET_ACCESSED_BY, device);
}

/* The driver promises no alignment, hence the granule to spare. */
const KindOperations managed_operations = {available, obtain,     release,        GRANULE,
                                           prefetch,  is_at_hand, notice_touches, steer};
