#include "shim/driver/gpus.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/system.h"

bool gpus_start(Gpus *gpus, ErrorText *why_not) {
    /* Through any tool's dlopen first: that is where ncu attaches itself. */
    void *library = next.dlopen(DRIVER_LIBRARY, RTLD_LAZY) ? next_loaded(DRIVER_LIBRARY) : NULL;
    const char *failure = library ? driver_load(library, next_symbol) : dlerror();
    if (failure || !library)
        return log_blame(why_not, "no CUDA driver: %s",
                         failure ? failure : "a preloaded tool hides it");
    CUresult error = cu.init(0);
    if (error)
        return log_blame(why_not, "cuInit failed: %s", driver_error_name(error));
    error = cu.get_version(&gpus->driver_version);
    if (!error)
        error = devices_survey(&gpus->count, &gpus->can);
    if (error)
        return log_blame(why_not, "cannot query the GPUs: %s", driver_error_name(error));

    size_t device = option(OPTION_DEVICE);
    return device == VALUE_AUTO || device < (size_t)gpus->count ||
           log_blame(why_not, "UMSHIM_DEVICE is %zu: the visible GPUs are 0 to %d", device,
                     gpus->count - 1);
}

CUdevice gpus_own_device(const Gpus *gpus) {
    CUdevice device = 0;
    if (option(OPTION_DEVICE) != VALUE_AUTO)
        return (CUdevice)option(OPTION_DEVICE);
    /* compute-sanitizer would report a call that fails for want of a context. */
    CUcontext current = NULL;
    if (!cu.context_current(&current) && current && !cu.context_device(&device))
        return device;
    int rank = system_local_rank();
    return rank < 0 ? 0 : rank % gpus->count;
}
