#include "cuda/driver.h"

#include <dlfcn.h>
#include <stdbool.h>

#define REQUIRED true
#define OPTIONAL false

Driver cu;

const char *driver_load(void *library, void *(*lookup)(void *handle, const char *name)) {

    const char *failure = NULL;
#define CALL(member, symbol, need, parameters)                                                     \
    cu.member = lookup(library, #symbol);                                                          \
    if (!cu.member && (need))                                                                      \
        failure = DRIVER_LIBRARY " lacks " #symbol "; CUDA 11.2 or later is needed";
#include "cuda/calls.def"
#undef CALL
    dlerror(); /* An absent optional call is not the program's error. */
    return failure;
}

const char *driver_error_name(CUresult error) {
    const char *name = NULL;
    if (cu.get_error_name(error, &name) == CUDA_SUCCESS && name)
        return name;
    /* The toolkit's link stub fails every call, this one included. */
    return error == CUDA_ERROR_STUB_LIBRARY ? "CUDA_ERROR_STUB_LIBRARY" : "an unknown CUDA error";
}

bool driver_error_lasts(CUresult error) {
    return error == CUDA_ERROR_DEINITIALIZED || error == CUDA_ERROR_ECC_UNCORRECTABLE ||
           error == CUDA_ERROR_NVLINK_UNCORRECTABLE || error == CUDA_ERROR_ILLEGAL_ADDRESS ||
           error == CUDA_ERROR_LAUNCH_TIMEOUT || error == CUDA_ERROR_ASSERT ||
           (error >= CUDA_ERROR_HARDWARE_STACK_ERROR && error <= CUDA_ERROR_LAUNCH_FAILED);
}
