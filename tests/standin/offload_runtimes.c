/* What else libgomp and libomptarget ask of a driver. There is nothing to compile or link. */
#include "tests/standin/core.h"

API(cuEventDestroy_v2, (void)) {
    return CUDA_SUCCESS;
}
ALIAS(cuEventElapsedTime, cuEventDestroy_v2);
ALIAS(cuEventDestroy, cuEventDestroy_v2);
ALIAS(cuDevicePrimaryCtxSetFlags_v2, cuEventDestroy_v2);
ALIAS(cuLinkAddData, cuEventDestroy_v2);
ALIAS(cuLinkCreate, cuEventDestroy_v2);
ALIAS(cuLinkDestroy, cuEventDestroy_v2);

API(cuLinkComplete, (void *state, const void **image)) {
    (void)state;
    *image = "";
    return CUDA_SUCCESS;
}

API(cuModuleGetGlobal_v2, (void)) {
    return CUDA_ERROR_NOT_FOUND;
}
ALIAS(cuModuleLoad, cuModuleGetGlobal_v2);
ALIAS(cuMemFreeAsync, cuModuleGetGlobal_v2);
ALIAS(cuCtxEnablePeerAccess, cuModuleGetGlobal_v2);

API(cuCtxGetLimit, (size_t * value)) {
    *value = 1024;
    return CUDA_SUCCESS;
}

API(cuMemGetAllocationGranularity, (size_t * bytes)) {
    *bytes = 2 * MIB;
    return CUDA_SUCCESS;
}

API(cuFuncGetAttribute, (int *value, int which)) {
    enum { MOST_THREADS = 0 };
    *value = which == MOST_THREADS ? 1024 : 32;
    return CUDA_SUCCESS;
}
