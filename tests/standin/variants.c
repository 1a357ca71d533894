/* Older and rarer forms of calls, each in terms of the usual one. An array is device memory, whose
 * address is its handle. */
#include "tests/standin/core.h"

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes);
CUresult cuMemHostRegister_v2(uintptr_t start, size_t bytes, unsigned flags);
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, uintptr_t host, unsigned flags);
CUresult cuCtxDestroy_v2(CUcontext context);
CUresult cuCtxSynchronize(void);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamBeginCapture_v2(CUstream stream, int mode);
CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, int mode);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph);
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
CUresult cuMemFree_v2(CUdeviceptr pointer);
CUresult cuModuleUnload(CUmodule module);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, uint64_t flags);

#define VARIANT(name, parameters, call)                                                            \
    API(name, parameters) {                                                                        \
        return call;                                                                               \
    }

#define BOTH_STREAMS(name, parameters, usual, arguments)                                           \
    VARIANT(name, parameters, usual arguments)                                                     \
    VARIANT(name##_ptsz, parameters, usual##_ptsz arguments)

#define SAME_FOR_BOTH(name, parameters, call)                                                      \
    VARIANT(name, parameters, call)                                                                \
    VARIANT(name##_ptsz, parameters, call)

VARIANT(cuMemHostRegister, (uintptr_t start, size_t bytes, unsigned flags),
        cuMemHostRegister_v2(start, bytes, flags))
VARIANT(cuMemHostGetDevicePointer, (CUdeviceptr * pointer, uintptr_t host, unsigned flags),
        cuMemHostGetDevicePointer_v2(pointer, host, flags))
VARIANT(cuCtxDestroy, (CUcontext context), cuCtxDestroy_v2(context))
VARIANT(cuStreamDestroy, (CUstream stream), cuStreamDestroy_v2(stream))
BOTH_STREAMS(cuStreamBeginCapture, (CUstream stream), cuStreamBeginCapture_v2,
             (stream, CU_STREAM_CAPTURE_MODE_GLOBAL))
VARIANT(cuGraphInstantiate, (CUgraphExec * executable, CUgraph graph),
        cuGraphInstantiateWithFlags(executable, graph, 0))
VARIANT(cuGraphInstantiate_v2, (CUgraphExec * executable, CUgraph graph),
        cuGraphInstantiateWithFlags(executable, graph, 0))

/* A description begins with the width. */
VARIANT(cuArrayCreate_v2, (CUdeviceptr * array, const size_t *width), cuMemAlloc_v2(array, *width))
VARIANT(cuArray3DCreate_v2, (CUdeviceptr * array, const size_t *width),
        cuMemAlloc_v2(array, *width))
VARIANT(cuMipmappedArrayCreate, (CUdeviceptr * array, const size_t *width),
        cuMemAlloc_v2(array, *width))
VARIANT(cuMemAllocPitch_v2, (CUdeviceptr * pointer, size_t *pitch, size_t width, size_t height),
        cuMemAlloc_v2(pointer, (*pitch = width) * height))
SAME_FOR_BOTH(cuMemAllocAsync, (CUdeviceptr * pointer, size_t bytes), cuMemAlloc_v2(pointer, bytes))
SAME_FOR_BOTH(cuMemAllocFromPoolAsync, (CUdeviceptr * pointer, size_t bytes),
              cuMemAlloc_v2(pointer, bytes))
VARIANT(cuMemFreeAsync_ptsz, (CUdeviceptr pointer), cuMemFree_v2(pointer))

/* Each only notes the address. */
VARIANT(cuTexObjectCreate, (CUdeviceptr * texture, const CUDA_RESOURCE_DESC *source),
        (*texture = source->pointer, CUDA_SUCCESS))
#define TENSOR_MAP(name)                                                                           \
    VARIANT(name, (CUdeviceptr * map, int type, int rank, CUdeviceptr address),                    \
            ((void)type, (void)rank, *map = address, CUDA_SUCCESS))

#if STANDIN_VERSION >= 13000
TENSOR_MAP(cuTensorMapEncodeTiled)
TENSOR_MAP(cuTensorMapEncodeIm2col)
TENSOR_MAP(cuTensorMapEncodeIm2colWide)
VARIANT(cuCtxCreate_v3,
        (CUcontext * context, const void *how, int number, unsigned flags, CUdevice device),
        how || number ? CUDA_ERROR_NOT_SUPPORTED : cuCtxCreate_v2(context, flags, device))
VARIANT(cuCtxCreate_v4, (CUcontext * context, const void *how, unsigned flags, CUdevice device),
        cuCtxCreate_v3(context, how, 0, flags, device))
BOTH_STREAMS(cuStreamBeginRecaptureToGraph, (CUstream stream, int mode), cuStreamBeginCapture_v2,
             (stream, mode))
BOTH_STREAMS(cuStreamBeginCaptureToCig, (CUstream stream), cuStreamBeginCapture_v2,
             (stream, CU_STREAM_CAPTURE_MODE_GLOBAL))
BOTH_STREAMS(cuStreamEndCaptureToCig, (CUstream stream), cuStreamEndCapture,
             (stream, &(CUgraph){NULL}))

CUresult cuMemPrefetchAsync_v2(CUdeviceptr start, size_t bytes, CUmemLocation location,
                               unsigned flags, CUstream stream);
CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const void *launch);

VARIANT(cuLibraryUnload, (CUmodule library), cuModuleUnload(library))
VARIANT(cuCtxSynchronize_v2, (CUcontext context),
        context ? CUDA_ERROR_NOT_SUPPORTED : cuCtxSynchronize())
VARIANT(cuGraphExecKernelNodeSetParams,
        (CUgraphExec executable, CUgraphNode node, const void *launch),
        cuGraphExecKernelNodeSetParams_v2(executable, node, launch))
SAME_FOR_BOTH(cuGraphInstantiateWithParams, (CUgraphExec * executable, CUgraph graph),
              cuGraphInstantiateWithFlags(executable, graph, 0))

/* It ends in a new graph, where the real one adds to the one given. */
BOTH_STREAMS(cuStreamBeginCaptureToGraph,
             (CUstream stream, CUgraph graph, const void *after, const void *edges, size_t number,
              int mode),
             cuStreamBeginCapture_v2,
             (stream, ((void)graph, (void)after, (void)edges, (void)number, mode)))

static CUresult prefetch_each(const CUdeviceptr *starts, const size_t *sizes, size_t number,
                              CUmemLocation location, CUstream stream) {
    CUresult error = CUDA_SUCCESS;
    for (size_t i = 0; !error && i < number; i++)
        error = cuMemPrefetchAsync_v2(starts[i], sizes[i], location, 0, stream);
    return error;
}

#define PREFETCH_BATCH(name)                                                                       \
    SAME_FOR_BOTH(name,                                                                            \
                  (const CUdeviceptr *starts, const size_t *sizes, size_t number,                  \
                   const CUmemLocation *locations, const size_t *firsts, size_t location_count,    \
                   uint64_t flags, CUstream stream),                                               \
                  *firsts || location_count != 1 || flags                                          \
                      ? CUDA_ERROR_NOT_SUPPORTED                                                   \
                      : prefetch_each(starts, sizes, number, *locations, stream))

PREFETCH_BATCH(cuMemPrefetchBatchAsync)
PREFETCH_BATCH(cuMemDiscardAndPrefetchBatchAsync)
#endif
