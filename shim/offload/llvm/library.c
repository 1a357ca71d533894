#include "shim/offload/llvm/library.h"

#include "shim/base/next.h"
#include "shim/driver/session.h"

#define DEFAULT_DEVICE (-1)

static int (*default_device)(void), (*device_count)(void);
static int (*is_present)(const void *host, int device);
static void (*begin_data)(LLVM_DATA_PARAMETERS), (*end_data)(LLVM_DATA_PARAMETERS);

static bool load(void *library) {
    return (default_device = next_symbol(library, "omp_get_default_device")) &&
           (device_count = next_symbol(library, "omp_get_num_devices")) &&
           (is_present = next_symbol(library, "omp_target_is_present")) &&
           (begin_data = next_symbol(library, "__tgt_target_data_begin_mapper")) &&
           (end_data = next_symbol(library, "__tgt_target_data_end_mapper"));
}

static bool openmp_site(int device, Site *site) {
    device = device == DEFAULT_DEVICE ? default_device() : device;
    *site = (Site){&llvm_runtime, true, device, ASYNC_NONE};
    /* With another maker's GPUs present too, the numbers would not be CUDA's. */
    int count = device_count();
    return device >= 0 && device < count && session_running() && count == session.gpus.count;
}

static int host_device(void) {
    return device_count();
}

/* It also translates the base of a section that starts further on, as use_device_ptr shows. */
static bool translates(const Site *site, void *pointer) {
    void *base = pointer;
    size_t size = 0;
    uint64_t type = TARGET_RETURN;
    begin_data(NULL, site->device, 1, &base, &pointer, &size, &type, NULL, NULL);
    end_data(NULL, site->device, 1, &pointer, &pointer, &size, &type, NULL, NULL);
    return base && base != pointer;
}

static bool has_copy(const Site *site, Span span) {
    return is_present((void *)span.start, site->device) ||
           (!span_size(span) && translates(site, (void *)span.start));
}

static CUstream stream(const Site *site) {
    (void)site;
    return CU_STREAM_LEGACY;
}

Runtime llvm_runtime = {LIBRARY_OMPTARGET, load, true, openmp_site, host_device, has_copy, stream};
