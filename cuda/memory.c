#include "cuda/memory.h"

#include "cuda/driver.h"

#define EVERY_DEVICE (CU_MEMHOST_PORTABLE | CU_MEMHOST_DEVICEMAP)

const char *memory_kind_name(MemoryKind kind) {
    static const char names[MEMORY_KINDS][16] = {
        [MEMORY_UNREGISTERED] = "unregistered",
        [MEMORY_REGISTERED] = "registered",
        [MEMORY_PINNED] = "pinned",
        [MEMORY_MANAGED] = "managed",
    };
    return names[kind];
}

CUresult memory_allocate(MemoryKind kind, size_t bytes, void **pointer) {
    if (kind == MEMORY_PINNED)
        return cu.host_allocate(pointer, bytes, EVERY_DEVICE);
#if UMSHIM_MANAGED
    CUdeviceptr address = 0;
    CUresult error = cu.managed_allocate(&address, bytes, CU_MEM_ATTACH_GLOBAL);
    *pointer = (void *)address;
    return error;
#else
    return CUDA_ERROR_NOT_SUPPORTED;
#endif
}

CUresult memory_register(void *pointer, size_t bytes, bool read_only) {
    return cu.host_register(pointer, bytes, EVERY_DEVICE | (read_only ? CU_MEMHOST_READ_ONLY : 0));
}

CUresult memory_release(MemoryKind kind, void *pointer) {
    if (kind == MEMORY_MANAGED)
        return cu.device_free((CUdeviceptr)pointer);
    return kind == MEMORY_PINNED ? cu.host_free(pointer) : cu.host_unregister(pointer);
}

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
