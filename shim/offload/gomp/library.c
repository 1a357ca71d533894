#include "shim/offload/gomp/library.h"

#include "cuda/memory.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/session.h"

#define OPENACC_ON_DEVICE (-1) /* the flags of a construct, which are passed inverted */
#define DEFAULT_DEVICE (-1)
#define DEFAULT_DEVICE_BY_NAME (-5) /* omp_default_device */

Gomp gomp;

static bool load(void *library) {
    bool complete = true;
#define GOMP(result, name, parameters)                                                             \
    complete = complete && (gomp.name = next_symbol(library, #name));
#include "shim/offload/gomp/library.def"
#undef GOMP
    return complete;
}

bool gomp_openacc_site(int async, Site *site) {
    if (gomp.acc_get_device_type() != ACC_DEVICE_NVIDIA || !session_running())
        return false;
    *site = (Site){&gomp_runtime, false, gomp.acc_get_device_num(ACC_DEVICE_NVIDIA), async};
    return true;
}

static bool openmp_site(int device, Site *site) {
    if (device == DEFAULT_DEVICE || device == DEFAULT_DEVICE_BY_NAME)
        device = gomp.omp_get_default_device();
    *site = (Site){&gomp_runtime, true, device, ASYNC_NONE};
    /* With another maker's GPUs present too, the numbers would not be CUDA's. */
    int count = gomp.omp_get_num_devices();
    return device >= 0 && device < count && session_running() &&
           count == gomp.acc_get_num_devices(ACC_DEVICE_NVIDIA);
}

bool gomp_has_copy(const Site *site, Span span) {
    if (site->openmp)
        return gomp.omp_target_is_present((void *)span.start, site->device);
    return gomp.acc_is_present((void *)span.start, size_max(span_size(span), 1));
}

bool gomp_is_attached(const Site *site, uintptr_t holder) {
    void *copy = site->openmp ? NULL : gomp.acc_deviceptr((void *)holder);
    uintptr_t value = 0;
    if (copy)
        gomp.acc_memcpy_from_device(&value, copy, sizeof value);
    return value && !block_map_find(value) && memory_type(value) == CU_MEMORYTYPE_DEVICE;
}

void gomp_set_up_thread(const Site *site) {
    gomp_has_copy(site, span_of(site, 1));
}

static CUstream stream(const Site *site) {
    gomp_set_up_thread(site);
    if (site->async == ASYNC_NONE)
        return CU_STREAM_LEGACY;
    /* An empty construct makes the queue, if this is its first use. */
    gomp.GOACC_enter_exit_data(OPENACC_ON_DEVICE, 0, NULL, NULL, NULL, site->async, 0);
    return gomp.acc_get_cuda_stream(site->async);
}

void gomp_refresh(const Site *site, Span span) {
    void *address = (void *)span.start;
    size_t size = span_size(span);
    if (!gomp_has_copy(site, span))
        return;
    if (site->openmp)
        gomp.GOMP_target_update_ext(site->device, 1, &address, &size, &(unsigned short){MAP_TO}, 0,
                                    NULL);
    else
        gomp.acc_update_device_async(address, size, site->async);
}

static int host_device(void) {
    return gomp.omp_get_initial_device();
}

Runtime gomp_runtime = {LIBRARY_GOMP, load, false, openmp_site, host_device, gomp_has_copy, stream};
