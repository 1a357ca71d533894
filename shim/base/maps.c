#include "shim/base/maps.h"

#include "shim/base/lines.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct {
    bool (*visit)(const Mapping *mapping, void *data);
    void *data;
} MapsWalk;

/* "start-end rwxp offset device inode name" */
static bool parse_line(char *line, void *data) {
    const MapsWalk *walk = data;
    Mapping mapping = {.start = strtoull(line, &line, 16)};
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                         (line[3] == 'x' ? PROT_EXEC : 0);
    mapping.shared = line[4] == 's';
    for (int field = 0; field < 4; field++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    mapping.name = line + strspn(line, " ");
    return walk->visit(&mapping, walk->data);
}

bool maps_each(bool (*visit)(const Mapping *mapping, void *data), void *data) {
    MapsWalk walk = {visit, data};
    return lines_each("/proc/self/maps", parse_line, &walk);
}

bool maps_read(void *to, uintptr_t from, size_t bytes) {
    return process_vm_readv(getpid(), &(struct iovec){to, bytes}, 1,
                            &(struct iovec){(void *)from, bytes}, 1, 0) == (ssize_t)bytes;
}

static bool find_protection(const Mapping *mapping, void *data) {
    Mapping *page = data;
    page->protection = mapping->protection;
    return mapping->end <= page->start;
}

bool maps_overwrite(void *to, const void *from, size_t bytes) {
    Mapping pages = {.start = align_down((uintptr_t)to, (size_t)getpagesize()),
                     .protection = PROT_READ};
    size_t size = (uintptr_t)to + bytes - pages.start;
    maps_each(find_protection, &pages);
    if (mprotect((void *)pages.start, size, pages.protection | PROT_WRITE))
        return false;
    memcpy(to, from, bytes);
    mprotect((void *)pages.start, size, pages.protection);
    return true;
}

static long call_quietly(long number, long a, uintptr_t b, size_t c, size_t d) {
    int saved_errno = errno;
    long result = syscall(number, a, b, c, d);
    errno = saved_errno;
    return result;
}

int maps_open_page_table(void) {
    return (int)call_quietly(SYS_openat, AT_FDCWD, (uintptr_t) "/proc/self/pagemap",
                             O_RDONLY | O_CLOEXEC, 0);
}

void maps_close_page_table(int page_table) {
    if (page_table >= 0)
        call_quietly(SYS_close, page_table, 0, 0, 0);
}

Presence maps_presence(int page_table, uintptr_t start, size_t bytes) {
    uint64_t entries[128] = {0}; /* A thread's stack may be small. */
    size_t page = (size_t)getpagesize();
    for (size_t at = start / page, end = at + bytes / page; at < end; at += COUNT_OF(entries)) {
        size_t count = size_min(end - at, COUNT_OF(entries));
        if (call_quietly(SYS_pread64, page_table, (uintptr_t)entries, count * sizeof *entries,
                         at * sizeof *entries) != (long)(count * sizeof *entries))
            return PAGES_UNKNOWN;
        for (size_t i = 0; i < count; i++)
            if (entries[i] >> 62) /* mapped, or swapped out */
                return PAGES_PRESENT;
    }
    return PAGES_ABSENT;
}

void *maps_create(size_t bytes, size_t alignment) {
    size_t spare = alignment > (size_t)getpagesize() ? alignment : 0;
    char *raw =
        mmap(NULL, bytes + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (raw == MAP_FAILED)
        return NULL;
    if (!spare)
        return raw;
    size_t lead = align_up((uintptr_t)raw, alignment) - (uintptr_t)raw;
    if (lead)
        munmap(raw, lead);
    munmap(raw + lead + bytes, spare - lead);
    return raw + lead;
}
