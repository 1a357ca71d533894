/* Graphs. A node is the work that it queues. */
#include "tests/standin/kernels.h"

#include <stdlib.h>

API(cuGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *number)) {
    ENTER(NEEDS_INIT);
    *number = 0;
    for (Work *work = graph->first; work; work = work->next, ++*number)
        if (nodes)
            nodes[*number] = (CUgraphNode)work;
    return CUDA_SUCCESS;
}

API(cuGraphNodeGetType, (const Work *node, int *type)) {
    ENTER(NEEDS_INIT);
    *type = node->conditional     ? CU_GRAPH_NODE_TYPE_CONDITIONAL
            : node->inner         ? CU_GRAPH_NODE_TYPE_GRAPH
            : node->kernel        ? CU_GRAPH_NODE_TYPE_KERNEL
            : node->host_function ? CU_GRAPH_NODE_TYPE_HOST
                                  : 1;
    return CUDA_SUCCESS;
}

API(cuGraphChildGraphNodeGetGraph, (const Work *node, CUgraph *child)) {
    *child = node->conditional ? NULL : node->inner;
    return *child ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API(cuGraphHostNodeGetParams, (const Work *node, CUDA_HOST_NODE_PARAMS *described)) {
    ENTER(NEEDS_INIT);
    *described = (CUDA_HOST_NODE_PARAMS){node->host_function, node->data};
    return CUDA_SUCCESS;
}

API(cuGraphHostNodeSetParams, (Work * node, const CUDA_HOST_NODE_PARAMS *described)) {
    ENTER(NEEDS_INIT);
    node->host_function = described->function;
    node->data = described->data;
    return CUDA_SUCCESS;
}

static Work *instance_of(const Graph *executable, const Work *node) {
    Work *work = executable->first;
    while (work->node != node)
        work = work->next;
    return work;
}

API(cuGraphExecHostNodeSetParams,
    (Graph * executable, const Work *node, const CUDA_HOST_NODE_PARAMS *described)) {
    return cuGraphHostNodeSetParams(instance_of(executable, node), described);
}

#if STANDIN_VERSION >= 12000
API(cuGraphKernelNodeGetParams_v2, (Work * node, CUDA_KERNEL_NODE_PARAMS *described)) {
    ENTER(NEEDS_INIT);
    static void *parameters[4];
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        parameters[i] = node->arguments + kernels_offset(node->kernel, i);
    *described =
        (CUDA_KERNEL_NODE_PARAMS){node->kernel, {1, 1, 1}, {1, 1, 1}, .parameters = parameters};
    return CUDA_SUCCESS;
}

API(cuGraphExecKernelNodeSetParams_v2,
    (Graph * executable, Work *node, const CUDA_KERNEL_NODE_PARAMS *described)) {
    ENTER(NEEDS_INIT);
    Work *instance = instance_of(executable, node);
    Work *following = instance->next;
    *instance = kernels_work(described->function, described->parameters, described->extra);
    instance->node = node;
    instance->next = following;
    return CUDA_SUCCESS;
}
#endif

static Graph *instantiate(const Graph *graph) {
    Graph *executable = calloc(1, sizeof *executable);
    Work **end = &executable->first;
    for (Work *node = graph->first; node; node = node->next, end = &(*end)->next) {
        *end = memcpy(malloc(sizeof *node), node, sizeof *node);
        (*end)->node = node;
        (*end)->inner = node->inner ? instantiate(node->inner) : NULL;
    }
    return executable;
}

API(cuGraphInstantiateWithFlags, (Graph * *executable, CUgraph graph, uint64_t flags)) {
    ENTER(NEEDS_CONTEXT);
    *executable = instantiate(graph);
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

API(cuGraphCreate, (CUgraph * graph)) {
    *graph = calloc(1, sizeof **graph);
    return CUDA_SUCCESS;
}

static Work *append(Graph *graph) {
    Work **end = &graph->first;
    while (*end)
        end = &(*end)->next;
    return *end = calloc(1, sizeof **end);
}

CUresult cuGraphMemcpyNodeSetParams(Work *node, const CUDA_MEMCPY3D *copy);

API(cuGraphAddMemcpyNode,
    (Work * *node, CUgraph graph, const void *after, size_t number, const CUDA_MEMCPY3D *copy)) {
    (void)after, (void)number;
    return cuGraphMemcpyNodeSetParams(*node = append(graph), copy);
}

API(cuGraphExecMemcpyNodeSetParams,
    (Graph * executable, const Work *node, const CUDA_MEMCPY3D *copy)) {
    return cuGraphMemcpyNodeSetParams(instance_of(executable, node), copy);
}

API(cuGraphExecChildGraphNodeSetParams, (Graph * executable, const Work *node, CUgraph child)) {
    instance_of(executable, node)->inner = instantiate(child);
    return CUDA_SUCCESS;
}

#if STANDIN_VERSION >= 12020
/* Nodes run in the order in which they were added. */
API(cuGraphAddNode,
    (Work * *node, CUgraph graph, const void *after, size_t number, CUgraphNodeParams *described)) {
    (void)after, (void)number;
    ENTER(NEEDS_CONTEXT);
    Work *work = *node = append(graph);
    if (described->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        *work = kernels_work(described->kernel.function, described->kernel.parameters, NULL);
    } else if (described->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        work->inner = instantiate(described->child);
    } else if (described->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
        *work = (Work){.inner = calloc(1, sizeof(Graph)), true};
        described->conditional.bodies = &work->inner;
    } else {
        misuse("a node of type %d is not modelled", described->type);
    }
    return CUDA_SUCCESS;
}

API(cuGraphAddNode_v2, (Work * *node, CUgraph graph, const void *after, const void *edges,
                        size_t number, CUgraphNodeParams *described)) {
    return edges ? CUDA_ERROR_NOT_SUPPORTED : cuGraphAddNode(node, graph, after, number, described);
}

API(cuGraphAddNode_v3, (Work * *node, CUgraph graph, const void *after, const void *edges,
                        size_t number, CUgraphNodeParams *described)) {
    return cuGraphAddNode_v2(node, graph, after, edges, number, described);
}

API(cuGraphNodeSetParams, (Work * node, const CUgraphNodeParams *described)) {
    return described->type == CU_GRAPH_NODE_TYPE_MEMCPY
               ? cuGraphMemcpyNodeSetParams(node, &described->copy.copy)
               : CUDA_ERROR_NOT_SUPPORTED;
}

API(cuGraphExecNodeSetParams,
    (Graph * executable, Work *node, const CUgraphNodeParams *described)) {
    if (described->type == CU_GRAPH_NODE_TYPE_KERNEL)
        return cuGraphExecKernelNodeSetParams_v2(executable, node, &described->kernel);
    return described->type == CU_GRAPH_NODE_TYPE_HOST
               ? cuGraphExecHostNodeSetParams(executable, node, &described->host)
               : cuGraphExecChildGraphNodeSetParams(executable, node, described->child);
}
#endif

API(cuGraphExecUpdate, (Graph * executable, CUgraph graph)) {
    Graph *updated = NULL;
    CUresult error = cuGraphInstantiateWithFlags(&updated, graph, 0);
    if (!error)
        *executable = *updated;
    free(updated);
    return error;
}
API(cuGraphExecUpdate_v2, (Graph * executable, CUgraph graph)) {
    return cuGraphExecUpdate(executable, graph);
}

API(cuGraphExecDestroy, (Graph * executable)) {
    ENTER(NEEDS_INIT);
    free(executable);
    return CUDA_SUCCESS;
}

static CUresult submit(const Graph *executable, Stream *stream) {
    CUresult error = CUDA_SUCCESS;
    for (const Work *work = executable->first; !error && work; work = work->next)
        error = work->inner ? submit(work->inner, stream) : streams_submit(stream, *work);
    return error;
}

STREAM_API(cuGraphLaunch, _ptsz, (Graph * executable, CUstream stream), (executable, stream)) {
    return submit(executable, streams_resolve(stream, default_stream));
}
