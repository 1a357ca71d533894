#include "shim/migrating/handles.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block.h"

#include <sched.h>

#define ADDRESSES_ONLY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* A landing is a hole for a moment, so it lies where the kernel places nothing unasked: above the
 * driver's own addresses and AddressSanitizer's, and below those that ThreadSanitizer refuses. */
#define LANDINGS_FROM ((uintptr_t)384 << 30)
#define HINTS_SPAN ((uintptr_t)4 << 40)

static uintptr_t pagers_landing;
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

/* Unasked, the driver starts at 12 GiB, where many a pair of integers would pass for a pointer. */
CUresult handles_reserve(uintptr_t *start, size_t bytes) {
    static _Atomic uintptr_t taken;
    uintptr_t from = align_up((uintptr_t)getcpu / 16 * 9, GRANULE);
    return cu.address_reserve(start, bytes, GRANULE,
                              from + atomic_fetch_add(&taken, bytes) % HINTS_SPAN, 0);
}

/* They are spaced out, since the driver takes more than it keeps in order to align it. */
static CUresult reserve_landing(uintptr_t *landing) {
    static _Atomic uintptr_t count;
    uintptr_t start = 0;
    uintptr_t wanted = LANDINGS_FROM + count++ * 2 * LARGEST_PIECE;
    CUresult error = cu.address_reserve(&start, LARGEST_PIECE, GRANULE, wanted, 0);
    *landing = error ? 0 : start;
    return error;
}

static CUresult land(uintptr_t *landing, size_t bytes, Handle handle) {
    CUmemAccessDesc cpu = {this_numa_node(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult error = *landing ? CUDA_SUCCESS : PERSIST(reserve_landing(landing));
    if (error || (error = map_for((Span){*landing, *landing + bytes}, handle, &cpu, 1)))
        return error;
    /* A child would share it; and unmapping is faster where the kernel keeps no record of use. */
    next.madvise((void *)*landing, bytes, MADV_DONTFORK);
    next.madvise((void *)*landing, bytes, MADV_RANDOM);
    return CUDA_SUCCESS;
}

static CUresult take_off(uintptr_t *landing, size_t bytes, uintptr_t to) {
    void *from = (void *)*landing;
    bool moved = to && mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
    /* If something has asked for the hole by its address, the driver must never map over it. */
    if (!moved || mmap(from, bytes, PROT_NONE, ADDRESSES_ONLY | MAP_FIXED_NOREPLACE, -1, 0) == from)
        handles_unmap(span_of(from, bytes));
    else
        *landing = 0;
    return moved || !to ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult handles_land(size_t bytes, Handle handle) {
    return land(&pagers_landing, bytes, handle);
}

CUresult handles_take_off(size_t bytes, uintptr_t to) {
    return take_off(&pagers_landing, bytes, to);
}

CUresult handles_show(Span span, Handle handle) {
    CUresult error = handles_land(span_size(span), handle);
    return error ? error : handles_take_off(span_size(span), span.start);
}

void handles_hide(Span span) {
    (void)!mmap((void *)span.start, span_size(span), PROT_NONE, ADDRESSES_ONLY | MAP_FIXED, -1, 0);
}

static bool is_marked(Span span) {
    uintptr_t word = 0;
    return maps_read(&word, span.start, sizeof word) && word == span.start;
}

static CUresult try_mappings(Span span, Handle handle, uintptr_t *landing, bool *intact) {
    CUresult error = land(landing, GRANULE, handle);
    if (error)
        return error;
    *(uintptr_t *)*landing = span.start;
    if ((error = take_off(landing, GRANULE, span.start)) || (error = handles_map(span, handle)))
        return error;
    *intact = is_marked(span);
    error = handles_unmap(span);
    *intact &= is_marked(span);
    return error;
}

bool handles_check(const Gpus *gpus, ErrorText *why_not) {
    uintptr_t start = 0;
    uintptr_t landing = 0;
    Handle handle = 0;
    bool intact = false;
    gpu_count = gpus->count;
    CUresult error = handles_reserve(&start, GRANULE);
    if (!error) {
        Span span = {start, start + GRANULE};
        if (!(error = handles_create(&handle, GRANULE, CU_DEVICE_CPU)))
            error = try_mappings(span, handle, &landing, &intact);
        handles_hide(span);
        handles_release(&handle);
        PERSIST(cu.address_free(start, GRANULE));
    }
    if (landing)
        PERSIST(cu.address_free(landing, LARGEST_PIECE));
    if (error)
        return log_blame(why_not,
                         "the driver cannot map host memory for the GPUs (%s); one that "
                         "can, such as 580, would allow it",
                         driver_error_name(error));
    return intact || log_blame(why_not, "this driver does not leave the CPU's mappings alone; one "
                                        "that does, such as 580, would allow it");
}
