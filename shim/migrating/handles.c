#include "shim/migrating/handles.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block.h"

#include <sched.h>

#define ADDRESSES_ONLY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* A landing is a hole for a moment, so it lies where the kernel places nothing unasked. */
#define LANDINGS_FROM ((uintptr_t)24 << 40)
#define HINTS_SPAN ((uintptr_t)4 << 40)

static int gpu_count;

static CUmemLocation this_numa_node(void) {
    unsigned node = 0;
    getcpu(NULL, &node);
    return (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA, (int)node};
}

CUresult handles_create(Handle *handle, size_t bytes, CUdevice device) {
    CUmemAllocationProp how = {CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    if (device == CU_DEVICE_CPU)
        how.location = this_numa_node();
    CUresult error = cu.handle_create(handle, bytes, &how, 0);
    if (error)
        *handle = 0;
    return error;
}

void handles_release(Handle *handle) {
    if (*handle)
        PERSIST(cu.handle_release(*handle));
    *handle = 0;
}

CUresult handles_unmap(Span span) {
    return PERSIST(cu.unmap(span.start, span_size(span)));
}

static CUresult map_for(Span span, Handle handle, const CUmemAccessDesc *who, size_t count) {
    CUresult error = PERSIST(cu.map(span.start, span_size(span), 0, handle, 0));
    if (!error && (error = PERSIST(cu.set_access(span.start, span_size(span), who, count))))
        handles_unmap(span);
    return error;
}

CUresult handles_map(Span span, Handle handle) {
    CUmemAccessDesc gpus[MOST_DEVICES];
    for (int i = 0; i < gpu_count; i++)
        gpus[i] =
            (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, i}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return map_for(span, handle, gpus, (size_t)gpu_count);
}

static CUresult reserve_near(uintptr_t *start, size_t bytes, uintptr_t from) {
    static _Atomic uintptr_t taken;
    uintptr_t wanted = align_up(from, GRANULE) + atomic_fetch_add(&taken, bytes) % HINTS_SPAN;
    return cu.address_reserve(start, bytes, GRANULE, wanted, 0);
}

/* Unasked, the driver starts at 12 GiB, where many a pair of integers would pass for a pointer. */
CUresult handles_reserve(uintptr_t *start, size_t bytes) {
    return reserve_near(start, bytes, (uintptr_t)getcpu / 16 * 9);
}

CUresult handles_reserve_landing(Span *landing, size_t bytes) {
    uintptr_t start = 0;
    CUresult error = reserve_near(&start, bytes, LANDINGS_FROM);
    if (!error)
        *landing = (Span){start, start + bytes};
    return error;
}

void handles_free_landing(Span landing) {
    if (landing.start)
        PERSIST(cu.address_free(landing.start, span_size(landing)));
}

CUresult handles_land(Span landing, size_t bytes, Handle handle) {
    CUmemAccessDesc cpu = {this_numa_node(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult error = map_for((Span){landing.start, landing.start + bytes}, handle, &cpu, 1);
    if (error)
        return error;
    /* A child would share it; and unmapping is faster where the kernel keeps no record of use. */
    next.madvise((void *)landing.start, bytes, MADV_DONTFORK);
    next.madvise((void *)landing.start, bytes, MADV_RANDOM);
    return CUDA_SUCCESS;
}

CUresult handles_take_off(Span *landing, size_t bytes, uintptr_t to) {
    void *from = (void *)landing->start;
    bool moved = to && mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
    /* If something has come into the hole, the driver must never map over it again. */
    if (!moved || mmap(from, bytes, PROT_NONE, ADDRESSES_ONLY | MAP_FIXED_NOREPLACE, -1, 0) == from)
        handles_unmap(span_of(from, bytes));
    else
        PERSIST(handles_reserve_landing(landing, span_size(*landing)));
    return moved || !to ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult handles_show(Span span, Handle handle, Span *landing) {
    CUresult error = handles_land(*landing, span_size(span), handle);
    return error ? error : handles_take_off(landing, span_size(span), span.start);
}

void handles_hide(Span span) {
    (void)!mmap((void *)span.start, span_size(span), PROT_NONE, ADDRESSES_ONLY | MAP_FIXED, -1, 0);
}

static bool is_marked(Span span) {
    uintptr_t word = 0;
    return maps_read(&word, span.start, sizeof word) && word == span.start;
}

static CUresult try_mappings(Span span, Handle handle, Span *landing, bool *intact) {
    CUresult error = handles_land(*landing, GRANULE, handle);
    if (error)
        return error;
    *(uintptr_t *)landing->start = span.start;
    if ((error = handles_take_off(landing, GRANULE, span.start)) ||
        (error = handles_map(span, handle)))
        return error;
    *intact = is_marked(span);
    error = handles_unmap(span);
    *intact &= is_marked(span);
    return error;
}

bool handles_check(const Gpus *gpus, ErrorText *why_not) {
    Span span = {0};
    Span landing = {0};
    Handle handle = 0;
    bool intact = false;
    gpu_count = gpus->count;
    CUresult error = handles_reserve_landing(&span, GRANULE);
    if (!error) {
        if (!(error = handles_reserve_landing(&landing, GRANULE)) &&
            !(error = handles_create(&handle, GRANULE, CU_DEVICE_CPU)))
            error = try_mappings(span, handle, &landing, &intact);
        handles_hide(span);
        handles_release(&handle);
        handles_free_landing(landing);
        handles_free_landing(span);
    }
    if (error)
        return log_blame(why_not,
                         "the driver cannot map host memory for the GPUs (%s); one that "
                         "can, such as 580, would allow it",
                         driver_error_name(error));
    return intact || log_blame(why_not, "this driver does not leave the CPU's mappings alone; one "
                                        "that does, such as 580, would allow it");
}
