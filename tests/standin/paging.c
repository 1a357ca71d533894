#include "tests/standin/paging.h"

#include "shim/base/maps.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE (64 * KIB)
#define BLOCK (2 * MIB)
#define UNTOUCHED (-2)

typedef struct {
    CUdevice location;
    bool prefers_host, mapped_on_gpu, read_mostly;
} Page;

static size_t bytes_on_gpus;

static Span pages_of(const Region *region, Span span) {
    span = span_common(span, region->span);
    return (Span){align_down(span.start, PAGE), align_up(span.end, PAGE)};
}

#define FOR_EACH_PAGE(at, region, within)                                                          \
    for (uintptr_t at = pages_of(region, within).start; (at) < pages_of(region, within).end;       \
         (at) += PAGE)

static Page *page_at(const Region *region, uintptr_t address) {
    return (Page *)region->detail + address / PAGE - region->span.start / PAGE;
}

void paging_add(Region *region) {
    region->detail = calloc(span_size(pages_of(region, region->span)) / PAGE, sizeof(Page));
    FOR_EACH_PAGE (at, region, region->span)
        page_at(region, at)->location = UNTOUCHED;
}

void paging_remove(const Region *region) {
    FOR_EACH_PAGE (at, region, region->span)
        bytes_on_gpus -= page_at(region, at)->location >= 0 ? PAGE : 0;
    free(region->detail);
}

static Span cpu_pages(const Region *region, uintptr_t at) {
    Span span = span_common((Span){at, at + PAGE}, region->span);
    return (Span){align_down(span.start, (size_t)getpagesize()),
                  align_up(span.end, (size_t)getpagesize())};
}

static void migrate(const Region *region, uintptr_t at, CUdevice to, bool by_fault) {
    CUdevice from = page_at(region, at)->location;
    Span pages = cpu_pages(region, at);
    if (from == to)
        return;
    page_at(region, at)->location = to;
    bytes_on_gpus += (to >= 0 ? PAGE : 0) - (from >= 0 ? PAGE : 0);
    if (from != UNTOUCHED)
        count_transfer(from, to, PAGE);
    if (by_fault && to >= 0)
        count("paged bytes", PAGE);
    if (to >= 0)
        syscall(SYS_madvise, pages.start, span_size(pages), MADV_DONTNEED);
    else if (by_fault)
        syscall(SYS_madvise, pages.start, span_size(pages), MADV_POPULATE_READ);
}

static bool stays_on_host(const Page *page) {
    return page->prefers_host && page->mapped_on_gpu && page->location < 0;
}

static void fault(const Region *region, uintptr_t at, CUdevice to) {
    migrate(region, at, to, true);
    for (size_t size = BLOCK; size > PAGE; size /= 2) {
        Span around = {align_down(at, size), align_down(at, size) + size};
        if (paging_bytes_on(region, around, to) * 100 <= size * 51)
            continue;
        FOR_EACH_PAGE (other, region, around)
            if (to < 0 || !stays_on_host(page_at(region, other)))
                migrate(region, other, to, true);
        return;
    }
}

static void follow_cpu(const Region *region, Span span, bool on_gpu_only) {
    int page_table = maps_open_page_table();
    FOR_EACH_PAGE (at, region, ((Span){align_down(span.start, BLOCK), align_up(span.end, BLOCK)})) {
        CUdevice location = page_at(region, at)->location;
        Span pages = cpu_pages(region, at);
        if ((location >= 0 || (location == UNTOUCHED && !on_gpu_only)) &&
            maps_presence(page_table, pages.start, span_size(pages)) == PAGES_PRESENT)
            fault(region, at, CU_DEVICE_CPU);
    }
    close(page_table);
}

static void evict_excess(void) {
    const Region *region = NULL;
    for (size_t i = 0; bytes_on_gpus > memory_room_for_managed() && (region = memory_at(i)); i++)
        if (region->type == MANAGED)
            FOR_EACH_PAGE (at, region, region->span)
                if (page_at(region, at)->location >= 0 && bytes_on_gpus > memory_room_for_managed())
                    migrate(region, at, CU_DEVICE_CPU, false);
}

CUdevice paging_access(const Region *region, Span span, CUdevice device, size_t *size) {
    span.end = size_min(span.end, align_down(span.start, BLOCK) + BLOCK);
    follow_cpu(region, span, false);
    bool remote = stays_on_host(page_at(region, span.start));
    FOR_EACH_PAGE (at, region, span) {
        if (stays_on_host(page_at(region, at)) != remote)
            span.end = at;
        else if (!remote && page_at(region, at)->location != device)
            fault(region, at, device);
    }
    evict_excess();
    *size = span_size(span_common(span, region->span));
    return remote ? CU_DEVICE_CPU : device;
}

void paging_prefetch(const Region *region, Span span, CUdevice device) {
    follow_cpu(region, span, false);
    FOR_EACH_PAGE (at, region, span)
        migrate(region, at, device, false);
    evict_excess();
}

void paging_advise(const Region *region, Span span, int advice, CUdevice device) {
    FOR_EACH_PAGE (at, region, span) {
        Page *page = page_at(region, at);
        if (advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ||
            advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION)
            page->prefers_host = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION && device < 0;
        else if (advice <= CU_MEM_ADVISE_UNSET_READ_MOSTLY)
            page->read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
        else if (advice >= CU_MEM_ADVISE_SET_ACCESSED_BY && device >= 0)
            page->mapped_on_gpu = advice == CU_MEM_ADVISE_SET_ACCESSED_BY;
    }
}

size_t paging_advised_bytes(const Region *region, Span span) {
    size_t bytes = 0;
    FOR_EACH_PAGE (at, region, span) {
        const Page *page = page_at(region, at);
        if (page->prefers_host || page->mapped_on_gpu || page->read_mostly)
            bytes += span_size(span_common((Span){at, at + PAGE}, span));
    }
    return bytes;
}

void paging_discard(const Region *region, Span span) {
    follow_cpu(region, span, false);
    FOR_EACH_PAGE (at, region, span) {
        Page *page = page_at(region, at);
        memset(region->view + (size_max(at, span.start) - region->span.start), 0xdd, 1);
        if (page->location >= 0 && span_contains(span, (Span){at, at + PAGE})) {
            bytes_on_gpus -= PAGE;
            page->location = UNTOUCHED;
        }
    }
}

size_t paging_settle(void) {
    const Region *region = NULL;
    for (size_t i = 0; bytes_on_gpus && (region = memory_at(i)); i++)
        if (region->type == MANAGED)
            follow_cpu(region, region->span, true);
    evict_excess();
    return bytes_on_gpus;
}

size_t paging_bytes_on(const Region *region, Span span, CUdevice device) {
    size_t bytes = 0;
    FOR_EACH_PAGE (at, region, span)
        if (page_at(region, at)->location == device)
            bytes += span_size(span_common((Span){at, at + PAGE}, span));
    return bytes;
}
