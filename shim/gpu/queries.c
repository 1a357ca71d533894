#include "shim/gpu/queries.h"

#include "shim/gpu/windows.h"
#include "shim/heap/ranges.h"

Guise queries_guise(uintptr_t address, Registration *registration) {
    Span byte = {address, address + 1};
    Block *block = ranges_find(address);
    if ((!block || block->kind == MEMORY_UNREGISTERED) && !windows_touch(byte))
        return GUISE_ITSELF;
    return registrations_find(byte, registration) ? GUISE_REGISTERED : GUISE_PAGEABLE;
}

CUdeviceptr queries_pageable_address(void) {
    return (CUdeviceptr)queries_pageable_address;
}

void queries_correct(Guise guise, const Registration *registration, uintptr_t address,
                     int attribute, void *value) {
    if (guise == GUISE_ITSELF || !value)
        return;
    if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        *(uintptr_t *)value = address;
    if (guise == GUISE_PAGEABLE)
        return;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = registration->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(int *)value = CU_MEMORYTYPE_HOST;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(bool *)value = false; /* One byte clears the driver's 1 in either width. */
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = registration->device;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(uintptr_t *)value = registration->span.start;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = span_size(registration->span);
        break;
    default:
        break;
    }
}
