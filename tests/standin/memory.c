#include "tests/standin/memory.h"

#include "tests/standin/paging.h"
#include "tests/standin/streams.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All that the driver promises. */
#define ALIGNMENT 256
#define JUNK_STRIDE (256 * KIB)

static Region regions[32768];
static size_t region_count;
static size_t device_bytes;
static bool marks_work = true;

Span memory_pages(Span span) {
    size_t page = (size_t)getpagesize();
    return (Span){align_down(span.start, page), align_up(span.end, page)};
}

/* A memory policy belongs to the mapping, so it is gone once the pages have been unmapped. */
static void mark_pages(Span span) {
    span = memory_pages(span);
    marks_work &= !syscall(SYS_mbind, span.start, span_size(span), MPOL_LOCAL, NULL, 0, 0);
}

static bool is_marked(uintptr_t address) {
    int policy = MPOL_DEFAULT;
    return !marks_work || (!syscall(SYS_get_mempolicy, &policy, NULL, 0, address, MPOL_F_ADDR) &&
                           policy != MPOL_DEFAULT);
}

Region *memory_overlapping(Span span) {
    for (size_t i = 0; i < region_count; i++)
        if (span_overlaps(regions[i].span, span))
            return &regions[i];
    return NULL;
}

Region *memory_find(uintptr_t address) {
    return memory_overlapping((Span){address, address + 1});
}

void memory_check_fresh(const Region *region, uintptr_t address) {
    if (region && region->type == REGISTERED && !is_marked(address))
        misuse("the stale registration at %#zx was used", address);
}

Region *memory_at(size_t index) {
    return index < region_count ? &regions[index] : NULL;
}

static bool is_reachable(const Region *region, CUdevice device) {
    if (region->type == MAPPED)
        return region->flags >> device & 1;
    if (region->type == REGISTERED && device_has("NO_SAME_POINTER", device))
        return false;
    return region->type < PINNED || region->owner->device == device ||
           region->flags & CU_MEMHOST_PORTABLE;
}

View memory_view(Span span, CUdevice device) {
    const Region *region = memory_find(span.start);
    if (!region)
        return (View){
            device_has("PAGEABLE", device) ? (char *)span.start : NULL,
            span_size(span_common(span, memory_pages((Span){span.start, span.start + 1}))),
            CU_DEVICE_CPU};
    memory_check_fresh(region, span.start);
    View view = {is_reachable(region, device) ? region->view + (span.start - region->span.start)
                                              : NULL,
                 span_size(span_common(span, region->span)), region->location};
    if (region->type == MANAGED)
        view.location = paging_access(region, span, device, &view.size);
    return view;
}

View memory_view_for_kernel(Span span, CUdevice device) {
    View view = memory_view(span, device);
    if (view.location == CU_DEVICE_CPU) {
        count("remote bytes", view.size);
        take_time(view.size * setting("REMOTE_MICROSECONDS", 0) / MIB);
    }
    return view;
}

EXPORT size_t standin_bytes_on(const void *start, size_t bytes, CUdevice device) {
    lock();
    paging_settle();
    size_t total = 0;
    Span span = span_of(start, bytes);
    for (const Region *each = regions; each < regions + region_count; each++)
        if (span_overlaps(each->span, span) && each->type == MANAGED)
            total += paging_bytes_on(each, span, device);
        else if (span_overlaps(each->span, span) && each->location == device)
            total += span_size(span_common(span, each->span));
    unlock();
    return total;
}

EXPORT size_t standin_advised_bytes(const void *start, size_t bytes) {
    lock();
    size_t total = paging_advised_bytes(memory_find((uintptr_t)start), span_of(start, bytes));
    unlock();
    return total;
}

size_t memory_of_gpu(void) {
    return setting("GPU_MIB", 4096) * MIB;
}

bool memory_take_from_gpu(size_t bytes) {
    if (device_bytes + bytes > memory_of_gpu())
        return false;
    device_bytes += bytes;
    paging_settle();
    return true;
}

void memory_give_to_gpu(size_t bytes) {
    device_bytes -= bytes;
}

size_t memory_room_for_managed(void) {
    return memory_of_gpu() - device_bytes;
}

void memory_add(Region region) {
    if (region_count == COUNT_OF(regions) || memory_overlapping(region.span))
        misuse("no room for the region at %#zx", region.span.start);
    regions[region_count++] = region;
}

void memory_remove(Region *region) {
    *region = regions[--region_count];
}

/* Device memory comes in whole granules of address space, which nothing else shares. */
static size_t lead_of(RegionType type) {
    return ALIGNMENT + (type == DEVICE ? 2 * MIB : 0);
}

/* The range is there from the start, and is never used twice. */
static char *recycled, *recycled_end;

void memory_start(void) {
    if (!setting("RECYCLES", 0))
        return;
    recycled = mmap(NULL, 4 * GIB, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    recycled_end = recycled + 4 * GIB;
}

static char *take_recycled(size_t bytes) {
    char *start = recycled;
    if (recycled && (recycled += align_up(bytes + MIB, MIB)) > recycled_end)
        misuse("its range of managed memory is used up");
    return start;
}

static char *map_file(char *wanted, int file, RegionType type, size_t bytes) {
    char *raw = mmap(wanted, bytes + 2 * lead_of(type), PROT_READ | PROT_WRITE,
                     MAP_SHARED | (wanted ? MAP_FIXED : 0), file, 0);
    if (raw == MAP_FAILED)
        return NULL;
    if (type != PINNED)
        madvise(raw, bytes + 2 * lead_of(type), MADV_DONTFORK);
    return raw + lead_of(type);
}

static void unmap_file(char *start, RegionType type, size_t bytes) {
    if (start)
        munmap(start - lead_of(type), bytes + 2 * lead_of(type));
}

/* Shared and file-backed, as the driver's are, and unaligned. Only a new range of managed memory is
 * clear. */
static CUresult allocate(RegionType type, size_t bytes, unsigned flags, uintptr_t *pointer) {
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (type == DEVICE && !memory_take_from_gpu(bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (type != DEVICE)
        allocate_like_the_driver();
    int file = memfd_create("stand-in", MFD_CLOEXEC);
    char *wanted = type == MANAGED ? take_recycled(bytes) : NULL;
    char *start = ftruncate(file, (off_t)(bytes + 2 * lead_of(type)))
                      ? NULL
                      : map_file(wanted, file, type, bytes);
    char *view = start && type == MANAGED ? map_file(NULL, file, type, bytes) : start;
    close(file);
    if (!view) {
        unmap_file(start, type, bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    bool dirty = type != MANAGED || wanted || setting("DIRTY", 0);
    for (size_t offset = 0; dirty && offset < bytes; offset += JUNK_STRIDE + bytes / 1024)
        memset(view + offset, 0xa5, size_min(bytes - offset, 512));
    Context *owner = current_context();
    Region region = {span_of(start, bytes),
                     type,
                     owner,
                     flags,
                     view,
                     type == DEVICE ? owner->device : CU_DEVICE_CPU};
    if (type == MANAGED)
        paging_add(&region);
    memory_add(region);
    count("device bytes", type == DEVICE ? bytes : 0);
    *pointer = (uintptr_t)start;
    return CUDA_SUCCESS;
}

static void discard(Region *region) {
    size_t bytes = span_size(region->span);
    if (region->type != REGISTERED)
        unmap_file((char *)region->span.start, region->type, bytes);
    if (region->type == MANAGED) {
        paging_remove(region);
        unmap_file(region->view, MANAGED, bytes);
    }
    if (region->type == DEVICE)
        memory_give_to_gpu(bytes);
    memory_remove(region);
}

/* Waits for the current context alone, as the real driver does. */
static CUresult release(uintptr_t pointer, unsigned types) {
    if (streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    Region *region = memory_find(pointer);
    if (!region || region->span.start != pointer || !(types >> region->type & 1))
        return !region && types >> REGISTERED & 1 ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED
                                                  : CUDA_ERROR_INVALID_VALUE;
    streams_finish_context(current_context());
    region = memory_find(pointer);
    if (streams_use(region->span))
        misuse("%#zx was released while queued work uses it", pointer);
    discard(region);
    return CUDA_SUCCESS;
}

void memory_free_context(Context *context) {
    for (size_t i = region_count; i-- > 0;)
        if (regions[i].owner == context)
            discard(&regions[i]);
}

void memory_revoke_all(void) {
    for (size_t i = 0; i < region_count; i++) {
        Span pages = memory_pages(regions[i].span);
        if (regions[i].type != REGISTERED)
            syscall(SYS_mprotect, pages.start, span_size(pages), PROT_NONE);
    }
}

API(cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes)) {
    ENTER(NEEDS_CONTEXT);
    return allocate(DEVICE, bytes, 0, pointer);
}

#if UMSHIM_MANAGED
API(cuMemAllocManaged, (CUdeviceptr * pointer, size_t bytes, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    if (setting("NO_MANAGED", 0) || setting("NO_CONCURRENT", 0))
        misuse("managed memory was asked for, and the CPU could not use it while a kernel runs");
    return flags == 1 || flags == 2 ? allocate(MANAGED, bytes, 0, pointer)
                                    : CUDA_ERROR_INVALID_VALUE;
}
#endif

API(cuMemFree_v2, (CUdeviceptr pointer)) {
    ENTER(NEEDS_CONTEXT);
    return release(pointer, 1U << DEVICE | 1U << MANAGED);
}

API(cuMemHostAlloc, (uintptr_t * pointer, size_t bytes, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    return allocate(PINNED, bytes, flags, pointer);
}

API(cuMemAllocHost_v2, (uintptr_t * pointer, size_t bytes)) {
    return cuMemHostAlloc(pointer, bytes, 0);
}

API(cuMemFreeHost, (uintptr_t pointer)) {
    ENTER(NEEDS_CONTEXT);
    return release(pointer, 1U << PINNED);
}

static bool can_lock(uintptr_t address, unsigned flags) {
    int advice = flags & CU_MEMHOST_READ_ONLY ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
    return !syscall(SYS_madvise, memory_pages((Span){address, address}).start, 1, advice);
}

API(cuMemHostRegister_v2, (uintptr_t start, size_t bytes, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    Span span = {start, start + bytes};
    if (streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (!bytes || flags > 15 || !can_lock(span.start, flags) || !can_lock(span.end - 1, flags))
        return CUDA_ERROR_INVALID_VALUE;
    const Region *known = memory_overlapping(span);
    if (known)
        return known->type == REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                         : CUDA_ERROR_INVALID_VALUE;
    mark_pages(span);
    memory_add((Region){span, REGISTERED, current_context(), flags, (char *)start, CU_DEVICE_CPU});
    return CUDA_SUCCESS;
}

API(cuMemHostUnregister, (uintptr_t start)) {
    ENTER(NEEDS_CONTEXT);
    return release(start, 1U << REGISTERED);
}

API(cuMemGetInfo_v2, (size_t * available, size_t *total)) {
    ENTER(NEEDS_CONTEXT);
    *total = memory_of_gpu();
    *available = *total - device_bytes - paging_settle();
    return CUDA_SUCCESS;
}
