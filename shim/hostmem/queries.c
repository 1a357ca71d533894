#include "shim/hostmem/queries.h"

#include "shim/blocks/allocation.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/submission.h"
#include "shim/hostmem/ranges.h"
#include "shim/kinds/choice.h"

Query queries_prepare(uintptr_t address) {
    Span byte = {address, address + 1};
    Block *block = block_map_find(address);
    Registration registration;
    if ((!block || !kind_is(block->kind, GPU_VISIBLE)) && !ranges_underlie(byte))
        return (Query){address, address};
    if (!table_find_registration(byte, &registration)) {
        /* UCX must know what it cannot register with the device. */
        bool truthful = block && kind_is(block->kind, DEMAND_PAGED) && choice_meets_rdma();
        return (Query){address, truthful ? address : (CUdeviceptr)queries_prepare};
    }
    return registration.token ? (Query){address, (CUdeviceptr)registration.token, registration.span}
                              : (Query){address, address};
}

Query queries_begin(uintptr_t address) {
    Allocation allocation;
    if (!allocation_find(address, &allocation) || !(allocation.marks & MARK_DEVICE_ADDRESS))
        return queries_prepare(address);
    submission_begin();
    return (Query){address, address, .as_managed = true};
}

void queries_end(const Query *query) {
    if (query->as_managed)
        submission_end();
}

void queries_correct(const Query *query, int attribute, void *value) {
    bool registered = span_size(query->registered) > 0;
    if (query->as_managed && value && attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)value = CU_MEMORYTYPE_DEVICE;
    if (query->as_managed && value && attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(bool *)value = true;
    if (query->as_managed && value && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        *(uintptr_t *)value = query->address;
    if (query->asked == query->address || !value)
        return;
    if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ||
        (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && registered))
        *(uintptr_t *)value = query->address;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR && registered)
        *(uintptr_t *)value = query->registered.start;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE && registered)
        *(size_t *)value = span_size(query->registered);
}
