#include "cuda/devices.h"

#include "cuda/driver.h"

/* Clears each ability that the device lacks. */
static CUresult narrow(CUdevice device, Abilities *abilities) {
    const struct {
        int attribute;
        bool *ability;
    } queries[] = {
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, &abilities->managed},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, &abilities->concurrent},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, &abilities->same_pointer},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, &abilities->pageable},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
         &abilities->host_page_tables},
    };
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        int value = 0;
        CUresult error = cu.device_attribute(&value, queries[i].attribute, device);
        if (error)
            return error;
        if (!value)
            *queries[i].ability = false;
    }
    return CUDA_SUCCESS;
}

static const Abilities all_abilities = {true, true, true, true, true};

CUresult devices_describe(CUdevice device, Abilities *abilities) {
    *abilities = all_abilities;
    return narrow(device, abilities);
}

bool devices_are_peers(int count) {
    int can = 1;
    for (int pair = 0; can && pair < count * count; pair++)
        if (pair / count != pair % count && cu.device_is_peer(&can, pair / count, pair % count))
            can = 0;
    return can;
}

CUresult devices_survey(int *count, Abilities *common) {
    CUresult error = cu.device_count(count);
    if (!error && *count == 0)
        return CUDA_ERROR_NO_DEVICE;
    *common = all_abilities;
    for (CUdevice device = 0; !error && device < *count; device++)
        error = narrow(device, common);
    return error;
}
