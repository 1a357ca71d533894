/* Modules and launches. */
#include "tests/standin/kernels.h"
#include "tests/standin/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* A handle is used again as soon as its module is gone. */
static Kernel kernels[1024];

API(cuModuleLoadData, (CUmodule * module, const void *image)) {
    ENTER(NEEDS_CONTEXT);
    allocate_like_the_driver();
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    if (setting("NO_COMPILER", 0) && strstr(image, "umshim_merge_changes"))
        return CUDA_ERROR_NOT_SUPPORTED;
    *module = malloc(1);
    read_program(*module, image, 1);
    return CUDA_SUCCESS;
}

ALIAS(cuModuleLoadDataEx, cuModuleLoadData);

API(cuModuleUnload, (CUmodule module)) {
    ENTER(NEEDS_CONTEXT);
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (kernels[i].module == module)
            kernels[i].module = NULL;
    return CUDA_SUCCESS;
}

API(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name)) {
    ENTER(NEEDS_CONTEXT);
    if (starts_with(name, "__do_global_")) /* constructors, which libgomp looks for */
        return CUDA_ERROR_NOT_FOUND;
    Kernel *kernel = kernels;
    while (kernel->module && (kernel->module != module || kernel->is_library_kernel ||
                              strcmp(kernel->name, name) != 0))
        kernel++;
    *kernel = (Kernel){kernels_type(name), .module = module};
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    *function = kernel;
    return CUDA_SUCCESS;
}

#if STANDIN_VERSION >= 12000
API(cuLibraryLoadData, (CUmodule * library, const void *image)) {
    return cuModuleLoadData(library, image);
}

API(cuLibraryGetKernel, (CUfunction * kernel, CUmodule library, const char *name)) {
    CUresult error = cuModuleGetFunction(kernel, library, name);
    if (!error)
        (*kernel)->is_library_kernel = true;
    return error;
}
#endif

size_t kernels_offset(const Kernel *kernel, size_t index) {
    size_t offset = 0;
    for (size_t i = 0; i < index; i++)
        offset += align_up(kernel->type->sizes[i], 8);
    return offset;
}

#if STANDIN_VERSION >= 12040
static CUresult describe(const Kernel *kernel, bool as_library_kernel, size_t index, size_t *offset,
                         size_t *size) {
    if (kernel->is_library_kernel != as_library_kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (index >= COUNT_OF(kernel->type->sizes) || !kernel->type->sizes[index])
        return CUDA_ERROR_INVALID_VALUE;
    *offset = kernels_offset(kernel, index);
    *size = kernel->type->sizes[index];
    return CUDA_SUCCESS;
}

#define QUERIES(prefix, as_library_kernel)                                                         \
    API(prefix##GetParamInfo, (CUfunction kernel, size_t index, size_t * offset, size_t * size)) { \
        ENTER(NEEDS_INIT);                                                                         \
        return describe(kernel, as_library_kernel, index, offset, size);                           \
    }                                                                                              \
    API(prefix##GetName, (const char **name, CUfunction kernel)) {                                 \
        ENTER(NEEDS_INIT);                                                                         \
        *name = kernel->name;                                                                      \
        return kernel->is_library_kernel == (as_library_kernel) ? 0 : CUDA_ERROR_INVALID_HANDLE;   \
    }

QUERIES(cuFunc, false)
QUERIES(cuKernel, true)
#endif

Work kernels_work(Kernel *kernel, void **parameters, void **extra) {
    Work work = {kernel->type->run, .kernel = kernel};
    for (size_t i = 0; parameters && kernel->type->sizes[i]; i++)
        read_program(work.arguments + kernels_offset(kernel, i), parameters[i],
                     kernel->type->sizes[i]);
    if (extra)
        read_program(work.arguments, extra[1], *(size_t *)extra[3]);
    uintptr_t first = 0;
    memcpy(&first, work.arguments, sizeof first);
    if (!starts_with(kernel->name, "ignore"))
        work.uses[0] = (Span){first, first + 1};
    return work;
}

static CUresult launch(Kernel *kernel, Stream *stream, void **parameters, void **extra) {
    if (memory_find((uintptr_t)__builtin_frame_address(0)))
        misuse("a launch ran on stack that the GPU sees, which the real driver uploads from");
    return streams_submit(stream, kernels_work(kernel, parameters, extra));
}

#define SHAPE_PARAMETERS                                                                           \
    CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,        \
        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,                \
        void **parameters
#define SHAPE_ARGUMENTS                                                                            \
    kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, parameters

STREAM_API_NEEDING(NEEDS_FOR(stream), cuLaunchKernel, _ptsz, (SHAPE_PARAMETERS, void **extra),
                   (SHAPE_ARGUMENTS, extra)) {
    if (!grid_x || !grid_y || !grid_z || !block_x || !block_y || !block_z || shared_bytes > MIB)
        return CUDA_ERROR_INVALID_VALUE;
    return launch(kernel, streams_resolve(stream, default_stream), parameters, extra);
}

STREAM_API(cuLaunchCooperativeKernel, _ptsz, (SHAPE_PARAMETERS), (SHAPE_ARGUMENTS)) {
    return cuLaunchKernel_body(SHAPE_ARGUMENTS, NULL, default_stream);
}

#if STANDIN_VERSION >= 11060
STREAM_API(cuLaunchKernelEx, _ptsz,
           (const CUlaunchConfig *config, CUfunction kernel, void **parameters, void **extra),
           (config, kernel, parameters, extra)) {
    return launch(kernel, streams_resolve(config->stream, default_stream), parameters, extra);
}
#endif

static _Thread_local char set_parameters[16];

API(cuParamSetv, (CUfunction kernel, int offset, const void *from, unsigned bytes)) {
    memcpy(set_parameters + offset, from, bytes);
    return kernel ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

API(cuLaunchGridAsync, (CUfunction kernel, int width, int height, CUstream stream)) {
    return cuLaunchKernel(kernel, (unsigned)width, (unsigned)height, 1, 1, 1, 1, 0, stream,
                          (void *[]){set_parameters, set_parameters + 8}, NULL);
}

API(cuLaunchGrid, (CUfunction kernel, int width, int height)) {
    return cuLaunchGridAsync(kernel, width, height, NULL);
}

API(cuLaunch, (CUfunction kernel)) {
    return cuLaunchGrid(kernel, 1, 1);
}

API(cuLaunchCooperativeKernelMultiDevice, (const CUDA_LAUNCH_PARAMS *launches, unsigned number)) {
    ENTER(NEEDS_INIT);
    CUresult error = CUDA_SUCCESS;
    for (const CUDA_LAUNCH_PARAMS *each = launches; !error && each < launches + number; each++)
        error = launch(each->function, each->stream, each->parameters, NULL);
    return error;
}
