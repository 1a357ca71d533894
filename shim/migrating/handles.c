#include "shim/migrating/handles.h"

#include "cuda/driver.h"
#include "shim/base/next.h"
#include "shim/blocks/block.h"

#include <sched.h>

#define HINTS_SPAN ((uintptr_t)4 << 40)

static int gpu_count;

void handles_serve(const Gpus *gpus) {
    gpu_count = gpus->count;
}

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

CUresult handles_map_for_cpu(Span span, Handle handle) {
    CUmemAccessDesc cpu = {this_numa_node(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return map_for(span, handle, &cpu, 1);
}

/* Unasked, the driver starts at 12 GiB, where many a pair of integers would pass for a pointer. */
CUresult handles_reserve(uintptr_t *start, size_t bytes) {
    static _Atomic uintptr_t taken;
    uintptr_t from = align_up((uintptr_t)getcpu / 16 * 9, GRANULE);
    return cu.address_reserve(start, bytes, GRANULE,
                              from + atomic_fetch_add(&taken, bytes) % HINTS_SPAN, 0);
}

void handles_hide(Span span) {
    (void)!mmap((void *)span.start, span_size(span), PROT_NONE, ADDRESSES_ONLY | MAP_FIXED, -1, 0);
}
