#include "shim/launch/graphs.h"

#include "cuda/driver.h"
#include "cuda/memory.h"
#include "shim/base/lock.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/session.h"
#include "shim/launch/callbacks.h"

typedef struct {
    uintptr_t word;
    CUgraphNode node;
    bool certain;
} Word;

typedef struct {
    Span handle;
    Word *words;
    size_t count, room;
    CUgraphNode node; /* the one being scanned */
} Graph;

static Lock lock = LOCK_OF(GRAPHS);
static SpanSet graphs;

static void add_word(void *data, uintptr_t word, bool certain) {
    Graph *graph = data;
    bool may_matter = (certain || session.start_rule.uses_gpu) &&
                      (block_map_find(word) || memory_type(word) != CU_MEMORYTYPE_DEVICE);
    if (!may_matter)
        return;
    if (graph->count == graph->room) {
        size_t room = size_max(16, 2 * graph->room);
        Word *words = next.realloc(graph->words, room * sizeof *words);
        if (!words)
            return;
        graph->words = words;
        graph->room = room;
    }
    graph->words[graph->count++] = (Word){word, graph->node, certain};
}

static void add_kernel(Graph *graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch) {
    const Kernel *kernel = kernels_find(launch->function ? launch->function : launch->kernel);
    graph->node = node;
    if (kernel)
        launch_scan(kernel, kernels_arguments(launch->parameters, launch->extra), add_word, graph);
}

/* Child graphs' nodes too. */
static void each_node(CUgraph source, void (*visit)(void *data, CUgraphNode node, int type),
                      void *data) {
    size_t count = 0;
    CUgraphNode *nodes = cu.graph_nodes(source, NULL, &count) || !count
                             ? NULL
                             : next.calloc(count, sizeof(CUgraphNode));
    if (!nodes || cu.graph_nodes(source, nodes, &count))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        int type = -1;
        CUgraph child = NULL;
        cu.graph_node_type(nodes[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && !cu.graph_child(nodes[i], &child))
            each_node(child, visit, data);
        else
            visit(data, nodes[i], type);
    }
    next.free(nodes);
}

static void add_node(void *graph, CUgraphNode node, int type) {
    CUDA_KERNEL_NODE_PARAMS launch = {0};
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && !cu.graph_kernel(node, &launch))
        add_kernel(graph, node, &launch);
}

static void change_host_node(void *change, CUgraphNode node, int type) {
    CUDA_HOST_NODE_PARAMS call;
    if (type != CU_GRAPH_NODE_TYPE_HOST || cu.graph_host(node, &call))
        return;
    ((void (*)(CUDA_HOST_NODE_PARAMS *))change)(&call);
    cu.graph_set_host(node, &call);
}

void graphs_wrap_callbacks(CUgraph graph) {
    if (callbacks_need_wrapping())
        each_node(graph, change_host_node, callbacks_wrap_node);
}

void graphs_unwrap_callbacks(CUgraph graph) {
    if (callbacks_need_wrapping())
        each_node(graph, change_host_node, callbacks_unwrap_node);
}

static Graph *find_or_add(CUgraphExec executable) {
    Graph *graph = spans_find(&graphs, span_of(executable, 1));
    return graph ? graph : spans_add(&graphs, span_of(executable, 1), sizeof *graph);
}

void graphs_learn(CUgraphExec executable, CUgraph graph) {
    if (!cu.function_parameter)
        return;
    lock_take(&lock);
    Graph *known = find_or_add(executable);
    if (known) {
        known->count = 0;
        each_node(graph, add_node, known);
    }
    lock_release(&lock);
}

void graphs_learn_node(CUgraphExec executable, CUgraphNode node,
                       const CUDA_KERNEL_NODE_PARAMS *launch) {
    lock_take(&lock);
    Graph *graph = find_or_add(executable);
    if (graph) {
        size_t kept = 0;
        for (size_t i = 0; i < graph->count; i++)
            if (graph->words[i].node != node)
                graph->words[kept++] = graph->words[i];
        graph->count = kept;
        add_kernel(graph, node, launch);
    }
    lock_release(&lock);
}

void graphs_forget(CUgraphExec executable) {
    lock_take(&lock);
    Graph *graph = spans_find(&graphs, span_of(executable, 1));
    if (graph) {
        next.free(graph->words);
        spans_remove(&graphs, graph);
    }
    lock_release(&lock);
}

/* The words are copied out in batches, since readying one may wait for the GPU. */
void graphs_launch(Launch *launch, CUgraphExec executable) {
    Word batch[64];
    for (size_t done = 0, count = COUNT_OF(batch); count == COUNT_OF(batch); done += count) {
        lock_spinning(&lock);
        const Graph *graph = spans_find(&graphs, span_of(executable, 1));
        for (count = 0; graph && count < COUNT_OF(batch) && done + count < graph->count; count++)
            batch[count] = graph->words[done + count];
        lock_release(&lock);
        for (size_t i = 0; i < count; i++)
            launch_word(launch, batch[i].word, batch[i].certain);
    }
}
