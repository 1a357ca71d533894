/* The kinds that stay on the host. */
#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/kinds/operations.h"

#define EVERY_DEVICE (CU_MEMHOST_PORTABLE | CU_MEMHOST_DEVICEMAP)

const KindOperations no_operations = {0};

static bool can_register(const Gpus *gpus, bool named, ErrorText *why_not) {
    (void)named;
    return gpus->can.same_pointer ||
           log_blame(why_not, "a GPU cannot reach registered memory at its host address");
}

static CUresult register_pages(BlockMemory *memory) {
    return cu.host_register(memory->base, memory->size,
                            EVERY_DEVICE | (memory->read_only ? CU_MEMHOST_READ_ONLY : 0));
}

static CUresult unregister_pages(const BlockMemory *memory) {
    return cu.host_unregister(memory->base);
}

const KindOperations registered_operations = {can_register, register_pages, unregister_pages};

static bool can_pin(const Gpus *gpus, bool named, ErrorText *why_not) {
    (void)gpus, (void)named, (void)why_not;
    return true;
}

static CUresult allocate_pinned(BlockMemory *memory) {
    CUresult error = cu.host_allocate(&memory->handle, memory->size + GRANULE, EVERY_DEVICE);
    memory->base = (char *)align_up((uintptr_t)memory->handle, GRANULE);
    return error;
}

static CUresult free_pinned(const BlockMemory *memory) {
    return cu.host_free(memory->handle);
}

/* The driver promises no alignment, hence the granule to spare. */
const KindOperations pinned_operations = {can_pin, allocate_pinned, free_pinned, GRANULE};
