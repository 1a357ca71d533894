/* Kernel launches and graphs. */
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/driver_stack.h"
#include "shim/launch/callbacks.h"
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

static CUresult instantiated(CUresult result, const CUgraphExec *executable, CUgraph graph) {
    graphs_unwrap_callbacks(graph);
    if (!result)
        graphs_learn(*executable, graph);
    return result;
}

DRIVER_HOOKS(cuGraphInstantiate, _v2,
             (CUgraphExec * executable, CUgraph graph, CUgraphNode *failed, char *log,
              size_t log_size),
             (executable, graph, failed, log, log_size)) {
    graphs_wrap_callbacks(graph);
    return instantiated(original(executable, graph, failed, log, log_size), executable, graph);
}

DRIVER_HOOK(cuGraphInstantiateWithFlags, (CUgraphExec * executable, CUgraph graph, uint64_t flags),
            (executable, graph, flags)) {
    graphs_wrap_callbacks(graph);
    return instantiated(original(executable, graph, flags), executable, graph);
}

DRIVER_HOOKS(cuGraphInstantiateWithParams, _ptsz,
             (CUgraphExec * executable, CUgraph graph, void *how), (executable, graph, how)) {
    graphs_wrap_callbacks(graph);
    return instantiated(original(executable, graph, how), executable, graph);
}

/* Version 2 has one parameter less. */
DRIVER_HOOKS(cuGraphExecUpdate, _v2,
             (CUgraphExec executable, CUgraph graph, void *detail, void *more),
             (executable, graph, detail, more)) {
    graphs_wrap_callbacks(graph);
    return instantiated(original(executable, graph, detail, more), &executable, graph);
}

DRIVER_HOOKS(cuGraphExecKernelNodeSetParams, _v2,
             (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch),
             (executable, node, launch)) {
    CUresult result = original(executable, node, launch);
    if (!result)
        graphs_learn_node(executable, node, launch);
    return result;
}

DRIVER_HOOK(cuGraphExecHostNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, const CUDA_HOST_NODE_PARAMS *call),
            (executable, node, call)) {
    if (!call || !callbacks_need_wrapping())
        return original(executable, node, call);
    CUDA_HOST_NODE_PARAMS wrapped = *call;
    callbacks_wrap_node(&wrapped);
    return original(executable, node, &wrapped);
}

DRIVER_HOOK(cuGraphExecDestroy, (CUgraphExec executable), (executable)) {
    graphs_forget(executable);
    return original(executable);
}
