#include "tests/harness/whereabouts.h"

#include "shim/base/spans.h"

#include <fcntl.h>
#include <unistd.h>

#define UNIT (64 * KIB)

/* The real driver tells where a handle is. A managed page on a GPU is not mapped for the CPU. */
static bool is_on_gpu(uintptr_t address, int page_table) {
    uint64_t entry = 0;
    int type = 0;
    if (umshim_kind((void *)address) == UMSHIM_KIND_MANAGED) {
        off_t offset = (off_t)(address / (size_t)getpagesize() * sizeof entry);
        CHECK_EQUAL(pread(page_table, &entry, sizeof entry, offset), sizeof entry);
        return !(entry >> 63);
    }
    OK(((__typeof__(api.cuPointerGetAttribute))gpu_unhooked("cuPointerGetAttribute"))(
        &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (void *)address));
    return type == CU_MEMORYTYPE_DEVICE;
}

static void wait_for_moves(void) {
    void *none = NULL;
    if (gpu_module) /* A launch waits for a move that is under way. */
        OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&none, &none, &none}));
    OK(api.cuCtxSynchronize());
}

size_t bytes_on_gpu(const void *start, size_t bytes) {
    wait_for_moves();
    if (STANDIN(bytes_on))
        return STANDIN(bytes_on)(start, bytes, 0);
    int page_table = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t total = 0;
    Span span = span_of(start, bytes);
    for (uintptr_t at = span.start; at < span.end; at = align_up(at + 1, UNIT))
        if (is_on_gpu(at, page_table))
            total += size_min(align_up(at + 1, UNIT), span.end) - at;
    close(page_table);
    return total;
}

size_t bytes_moved(void) {
    wait_for_moves();
    if (STANDIN(count))
        return STANDIN(count)("up bytes") + STANDIN(count)("down bytes");
    return (size_t)(umshim_counter("prefetched_bytes") + umshim_counter("returned_bytes") +
                    umshim_counter("lent_bytes"));
}

size_t bytes_missed(void) {
    return STANDIN(count) ? STANDIN(count)("paged bytes") + STANDIN(count)("remote bytes") : 0;
}

void run_kernel_on(void *words, size_t bytes) {
    gpu_add_one(words, bytes / sizeof(unsigned), NULL);
    OK(api.cuCtxSynchronize());
}

unsigned *counting_on_gpu(size_t bytes, unsigned seed) {
    unsigned *words = counting(bytes, seed - 1);
    run_kernel_on(words, bytes);
    if (expected_kind() == UMSHIM_KIND_MANAGED || expected_kind() == UMSHIM_KIND_MIGRATING)
        CHECK_ON_GPU(words, bytes);
    return words;
}

bool driver_knows(void *address) {
    int type = 0;
    return !((__typeof__(api.cuPointerGetAttribute))gpu_unhooked("cuPointerGetAttribute"))(
        &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
}
