#include "tests/standin/memory.h"

#include "tests/standin/streams.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All that the driver promises. */
#define ALIGNMENT 256
#define JUNK_STRIDE (256 * KIB)

static Region regions[8192];
static size_t region_count;
static size_t device_bytes;
static bool marks_work = true;

static Span pages_of(Span span) {
    size_t page = (size_t)getpagesize();
    return (Span){align_down(span.start, page), align_up(span.end, page)};
}

/* A memory policy belongs to the mapping, so it is gone once the pages have been unmapped. */
static void mark_pages(Span span) {
    span = pages_of(span);
    marks_work &= !syscall(SYS_mbind, span.start, span_size(span), MPOL_LOCAL, NULL, 0, 0);
}

static bool is_marked(uintptr_t address) {
    int policy = MPOL_DEFAULT;
    return !marks_work || (!syscall(SYS_get_mempolicy, &policy, NULL, 0, address, MPOL_F_ADDR) &&
                           policy != MPOL_DEFAULT);
}

static Region *overlapping(Span span) {
    for (size_t i = 0; i < region_count; i++)
        if (span_overlaps(regions[i].span, span))
            return &regions[i];
    return NULL;
}

Region *memory_find(uintptr_t address) {
    return overlapping((Span){address, address + 1});
}

void memory_check_fresh(const Region *region, uintptr_t address) {
    if (region && region->type == REGISTERED && !is_marked(address))
        misuse("the stale registration at %#zx was used", address);
}

bool memory_reachable(Span span, CUdevice device) {
    for (const Region *region = NULL; span.start < span.end; span.start = region->span.end) {
        if (!(region = memory_find(span.start)))
            return device_has("PAGEABLE", device);
        memory_check_fresh(region, span.start);
        if (region->type == REGISTERED && device_has("NO_SAME_POINTER", device))
            return false;
        if (region->type >= PINNED && region->owner->device != device &&
            !(region->flags & CU_MEMHOST_PORTABLE))
            return false;
    }
    return true;
}

size_t memory_of_gpu(void) {
    return setting("GPU_MIB", 4096) * MIB;
}

static void add_region(Span span, RegionType type, unsigned flags) {
    if (region_count == COUNT_OF(regions) || overlapping(span))
        misuse("no room for the region at %#zx", span.start);
    regions[region_count++] = (Region){span, type, current_context(), flags};
}

/* Shared and file-backed, as the driver's are, unaligned, and not cleared. */
static CUresult allocate(RegionType type, size_t bytes, unsigned flags, uintptr_t *pointer) {
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (type == DEVICE && device_bytes + bytes > memory_of_gpu())
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (type != DEVICE)
        allocate_like_the_driver();
    /* Device memory comes in whole granules of address space, which nothing else shares. */
    size_t margin = type == DEVICE ? 2 * MIB : 0;
    char *raw = mmap(NULL, bytes + ALIGNMENT + 2 * margin, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = raw + margin + ALIGNMENT;
    if (type != PINNED)
        madvise(raw, bytes + ALIGNMENT + 2 * margin, MADV_DONTFORK);
    for (size_t offset = 0; offset < bytes; offset += JUNK_STRIDE + bytes / 1024)
        memset(start + offset, 0xa5, size_min(bytes - offset, 512));
    add_region(span_of(start, bytes), type, flags);
    if (type == DEVICE) {
        device_bytes += bytes;
        count("device bytes", bytes);
    }
    *pointer = (uintptr_t)start;
    return CUDA_SUCCESS;
}

static void discard(Region *region) {
    size_t bytes = span_size(region->span);
    size_t margin = region->type == DEVICE ? 2 * MIB : 0;
    if (region->type != REGISTERED)
        munmap((void *)(region->span.start - ALIGNMENT - margin), bytes + ALIGNMENT + 2 * margin);
    if (region->type == DEVICE)
        device_bytes -= bytes;
    *region = regions[--region_count];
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
        Span pages = pages_of(regions[i].span);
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
    return !syscall(SYS_madvise, pages_of((Span){address, address}).start, 1, advice);
}

API(cuMemHostRegister_v2, (uintptr_t start, size_t bytes, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    Span span = {start, start + bytes};
    if (streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (!bytes || flags > 15 || !can_lock(span.start, flags) || !can_lock(span.end - 1, flags))
        return CUDA_ERROR_INVALID_VALUE;
    const Region *known = overlapping(span);
    if (known)
        return known->type == REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                         : CUDA_ERROR_INVALID_VALUE;
    mark_pages(span);
    add_region(span, REGISTERED, flags);
    return CUDA_SUCCESS;
}

API(cuMemHostUnregister, (uintptr_t start)) {
    ENTER(NEEDS_CONTEXT);
    return release(start, 1U << REGISTERED);
}

API(cuMemGetInfo_v2, (size_t * available, size_t *total)) {
    ENTER(NEEDS_CONTEXT);
    *total = memory_of_gpu();
    *available = *total - device_bytes;
    return CUDA_SUCCESS;
}
