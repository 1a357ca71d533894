#include "cuda/memory.h"

#include "cuda/driver.h"

static CUmemLocation location_of(CUdevice device) {
    if (device == CU_DEVICE_CPU)
        return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST};
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

CUresult memory_prefetch(const void *pointer, size_t bytes, CUdevice device, CUstream stream) {
    if (cu.prefetch_v2)
        return cu.prefetch_v2((CUdeviceptr)pointer, bytes, location_of(device), 0, stream);
    return cu.prefetch_v1((CUdeviceptr)pointer, bytes, device, stream);
}

CUresult memory_advise(const void *pointer, size_t bytes, int advice, CUdevice device) {
    if (cu.advise_v2)
        return cu.advise_v2((CUdeviceptr)pointer, bytes, advice, location_of(device));
    return cu.advise_v1((CUdeviceptr)pointer, bytes, advice, device);
}

int memory_type(uintptr_t pointer) {
    int which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    int type = 0;
    void *value = &type;
    return cu.pointer_attributes(1, &which, &value, pointer) ? 0 : type;
}
