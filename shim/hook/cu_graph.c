/* The making and changing of graphs. */
#include "shim/hook/driver_hook.h"
#include "shim/hostmem/direction.h"
#include "shim/launch/callbacks.h"
#include "shim/launch/graphs.h"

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

static CUgraphNodeParams *with_copy_named(CUgraphNodeParams *parameters, CUgraphNodeParams *named) {
    if (!parameters || parameters->type != CU_GRAPH_NODE_TYPE_MEMCPY)
        return parameters;
    *named = *parameters;
    return direction_name_sides(&named->copy.copy, true) ? named : parameters;
}

#define WITH_COPY_NAMED(parameters) with_copy_named(parameters, &(CUgraphNodeParams){0})

DRIVER_HOOK(cuGraphNodeSetParams, (CUgraphNode node, CUgraphNodeParams *parameters),
            (node, parameters)) {
    return original(node, WITH_COPY_NAMED(parameters));
}

static CUresult child_replaced(CUresult result, CUgraphExec executable, CUgraphNode node,
                               CUgraph child) {
    graphs_unwrap_callbacks(child);
    if (!result)
        graphs_learn_child(executable, node, child);
    return result;
}

DRIVER_HOOK(cuGraphExecChildGraphNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, CUgraph child), (executable, node, child)) {
    graphs_wrap_callbacks(child);
    return child_replaced(original(executable, node, child), executable, node, child);
}

DRIVER_HOOK(cuGraphExecNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *parameters),
            (executable, node, parameters)) {
    int type = parameters ? parameters->type : -1;
    if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
        graphs_wrap_callbacks(parameters->child);
        return child_replaced(original(executable, node, parameters), executable, node,
                              parameters->child);
    }
    if (type == CU_GRAPH_NODE_TYPE_HOST && callbacks_need_wrapping()) {
        CUgraphNodeParams wrapped = *parameters;
        callbacks_wrap_node(&wrapped.host);
        return original(executable, node, &wrapped);
    }
    CUresult result = original(executable, node, WITH_COPY_NAMED(parameters));
    if (!result && type == CU_GRAPH_NODE_TYPE_KERNEL)
        graphs_learn_node(executable, node, &parameters->kernel);
    return result;
}

static CUresult added(CUresult result, const CUgraphNode *node,
                      const CUgraphNodeParams *parameters) {
    if (!result)
        graphs_note_node(*node, parameters);
    return result;
}

DRIVER_HOOK(cuGraphAddNode,
            (CUgraphNode * node, CUgraph graph, const void *after, size_t count,
             CUgraphNodeParams *parameters),
            (node, graph, after, count, parameters)) {
    return added(original(node, graph, after, count, WITH_COPY_NAMED(parameters)), node,
                 parameters);
}

#define ADD_NODE(name)                                                                             \
    DRIVER_HOOK(name,                                                                              \
                (CUgraphNode * node, CUgraph graph, const void *after, const void *edges,          \
                 size_t count, CUgraphNodeParams *parameters),                                     \
                (node, graph, after, edges, count, parameters)) {                                  \
        return added(original(node, graph, after, edges, count, WITH_COPY_NAMED(parameters)),      \
                     node, parameters);                                                            \
    }

ADD_NODE(cuGraphAddNode_v2)
ADD_NODE(cuGraphAddNode_v3)

static const CUDA_MEMCPY3D *with_sides_named(const CUDA_MEMCPY3D *copy, CUDA_MEMCPY3D *named) {
    if (!copy)
        return NULL;
    *named = *copy;
    return direction_name_sides(named, true) ? named : copy;
}

DRIVER_HOOK(cuGraphAddMemcpyNode,
            (CUgraphNode * node, CUgraph graph, const void *after, size_t count,
             const CUDA_MEMCPY3D *copy, CUcontext context),
            (node, graph, after, count, copy, context)) {
    CUDA_MEMCPY3D named;
    return original(node, graph, after, count, with_sides_named(copy, &named), context);
}

DRIVER_HOOK(cuGraphMemcpyNodeSetParams, (CUgraphNode node, const CUDA_MEMCPY3D *copy),
            (node, copy)) {
    CUDA_MEMCPY3D named;
    return original(node, with_sides_named(copy, &named));
}

DRIVER_HOOK(cuGraphExecMemcpyNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy,
             CUcontext context),
            (executable, node, copy, context)) {
    CUDA_MEMCPY3D named;
    return original(executable, node, with_sides_named(copy, &named), context);
}

DRIVER_HOOK(cuGraphExecDestroy, (CUgraphExec executable), (executable)) {
    graphs_forget(executable);
    return original(executable);
}
