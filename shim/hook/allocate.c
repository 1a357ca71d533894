#include "shim/hook/allocate.h"

#include "shim/base/guard.h"
#include "shim/blocks/contents.h"
#include "shim/heap/heap.h"
#include "shim/hook/process.h"
#include "shim/observe/profile.h"
#include "shim/placement/live_stack.h"
#include "shim/process/objects.h"

#define RUNTIMES_OWN_BELOW (64 * KIB)

/* Sharing takes the whole heap, but a runtime's own small buffers must not make its copies wait. */
static bool is_runtimes_own(size_t size, const void *caller) {
    return UNLIKELY(size < RUNTIMES_OWN_BELOW) && option(OPTION_OPENACC) == OPENACC_SHARE &&
           objects_role(caller) == CODE_OFFLOAD;
}

static void *serve(const Request *request, const void *caller) {
    if (UNLIKELY(!process_active))
        process_init();
    if (UNLIKELY(profile_enabled) && !guard_depth && objects_role(caller) != CODE_DRIVER)
        profile_request(request->size);
    bool large = process_active && request->size >= option(OPTION_THRESHOLD) &&
                 !is_runtimes_own(request->size, caller);
    if (!large)
        return NULL;
    live_stack_keep_own();
    size_t misses = RELAXED_LOAD(&counters[COUNTER_POOL_MISSES]);
    void *start = heap_allocate(request, caller);
    if (UNLIKELY(RELAXED_LOAD(&counters[COUNTER_POOL_MISSES]) != misses))
        process_note_growth();
    return start;
}

void *allocate_large(size_t size, size_t alignment, bool zero, const void *caller) {
    return serve(&(Request){.size = size, .alignment = alignment, .zeroed = zero}, caller);
}

void allocate_free(Block *block, void *pointer) {
    Allocation allocation = heap_allocation(block, pointer, "free");
    heap_free(&allocation);
}

size_t allocate_usable_size(Block *block, void *pointer) {
    return heap_allocation(block, pointer, "malloc_usable_size").size;
}

void *allocate_move(Block *block, void *pointer, size_t size, const void *caller,
                    void *(*normal)(size_t size)) {
    Allocation old = heap_allocation(block, pointer, "realloc");
    void *moved = NULL;
    if (size) {
        if (size >= option(OPTION_THRESHOLD) && (moved = heap_resize(&old, size)))
            return moved;
        Request request = {.size = size,
                           .growing = size > old.size && size - old.size < old.size / 4};
        moved = serve(&request, caller);
        if (!moved && !(moved = normal(size)) &&
            !(heap_give_back(caller) && (moved = normal(size))))
            return size <= old.size ? pointer : NULL;
        contents_copy(moved, block, span_of(pointer, size_min(size, old.size)));
    }
    heap_free(&old);
    return moved;
}
