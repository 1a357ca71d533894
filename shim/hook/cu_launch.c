/* Launches, and the other ways in which kernels are handed an address. */
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/launch/graphs.h"

#define SHAPE_PARAMETERS                                                                           \
    CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,      \
        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,                \
        void **parameters
#define SHAPE_ARGUMENTS                                                                            \
    function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, parameters

/* A launch may need device memory, for its code and its stacks. */
#define LAUNCH_BODY(stream, prepare, arguments)                                                    \
    {                                                                                              \
        Launch launch;                                                                             \
        launch_begin(&launch, STREAM_MEANT(stream), CALLER());                                     \
        prepare;                                                                                   \
        return launch_end(                                                                         \
            &launch, YIELDING((launch_submit(&launch),                                             \
                               launch_submitted(&launch, ON_DRIVER_STACK(original, arguments))))); \
    }

DRIVER_HOOKS(cuLaunchKernel, _ptsz, (SHAPE_PARAMETERS, void **extra), (SHAPE_ARGUMENTS, extra))
LAUNCH_BODY(stream, launch_kernel(&launch, function, parameters, extra), (SHAPE_ARGUMENTS, extra))

DRIVER_HOOKS(cuLaunchCooperativeKernel, _ptsz, (SHAPE_PARAMETERS), (SHAPE_ARGUMENTS))
LAUNCH_BODY(stream, launch_kernel(&launch, function, parameters, NULL), (SHAPE_ARGUMENTS))

DRIVER_HOOKS(cuLaunchKernelEx, _ptsz,
             (const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra),
             (config, function, parameters, extra))
LAUNCH_BODY(config ? config->stream : NULL, launch_kernel(&launch, function, parameters, extra),
            (config, function, parameters, extra))

DRIVER_HOOKS(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream), (executable, stream))
LAUNCH_BODY(stream, graphs_launch(&launch, executable), (executable, stream))

/* The arguments of these deprecated forms are the driver's alone to see. */
DRIVER_HOOK(cuLaunch, (CUfunction function), (function))
LAUNCH_BODY((CUstream)NULL, launch_kernel(&launch, NULL, NULL, NULL), (function))

DRIVER_HOOK(cuLaunchGrid, (CUfunction function, int width, int height), (function, width, height))
LAUNCH_BODY((CUstream)NULL, launch_kernel(&launch, NULL, NULL, NULL), (function, width, height))

DRIVER_HOOK(cuLaunchGridAsync, (CUfunction function, int width, int height, CUstream stream),
            (function, width, height, stream))
LAUNCH_BODY(stream, launch_kernel(&launch, NULL, NULL, NULL), (function, width, height, stream))

static void prepare_each(const CUDA_LAUNCH_PARAMS *launches, unsigned count, const void *caller) {
    for (const CUDA_LAUNCH_PARAMS *each = launches; each && each < launches + count; each++) {
        Launch launch;
        launch_begin(&launch, each->stream ? each->stream : CU_STREAM_LEGACY, caller);
        launch_kernel(&launch, each->function, each->parameters, NULL);
    }
}

DRIVER_HOOK(cuLaunchCooperativeKernelMultiDevice,
            (CUDA_LAUNCH_PARAMS * launches, unsigned count, unsigned flags),
            (launches, count, flags))
LAUNCH_BODY(launches &&count ? launches->stream : NULL, prepare_each(launches, count, CALLER()),
            (launches, count, flags))

DRIVER_HOOK(cuTexObjectCreate,
            (void *texture, const CUDA_RESOURCE_DESC *source, const void *how, const void *view),
            (texture, source, how, view)) {
    if (source &&
        (source->type == CU_RESOURCE_TYPE_LINEAR || source->type == CU_RESOURCE_TYPE_PITCH2D))
        launch_prepare_address(source->pointer, CALLER());
    return original(texture, source, how, view);
}

/* A tensor map may reach its kernel in device memory. Each form takes at most sixteen words. */
#define TENSOR_MAP(name)                                                                           \
    DRIVER_HOOK(name, (TENSOR_WORDS(uintptr_t)), (TENSOR_WORDS())) {                               \
        launch_prepare_address(address, CALLER());                                                 \
        return original(TENSOR_WORDS());                                                           \
    }
#define TENSOR_WORDS(Type)                                                                         \
    Type a, Type b, Type c, Type address, Type e, Type f, Type g, Type h, Type i, Type j, Type k,  \
        Type l, Type m, Type n, Type o, Type p

TENSOR_MAP(cuTensorMapEncodeTiled)
TENSOR_MAP(cuTensorMapEncodeIm2col)
TENSOR_MAP(cuTensorMapEncodeIm2colWide)
