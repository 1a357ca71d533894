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
    CUgraphNode outermost; /* that node, or the one whose child graph it is in */
    bool certain;
} Word;

typedef struct {
    Span handle;
    Word *words;
    size_t count, room;
    CUgraphNode node, outermost; /* being scanned */
} Graph;

static Lock lock = LOCK_OF(GRAPHS);
static SpanSet graphs;

/* The driver owns the bodies, for as long as the node lasts. */
typedef struct {
    Span node;
    const CUgraph *bodies;
    size_t count;
} Conditional;

static Lock conditionals_lock = LOCK_OF(CONDITIONALS);
static SpanSet conditionals;

void graphs_note_node(CUgraphNode node, const CUgraphNodeParams *parameters) {
    if (parameters->type != CU_GRAPH_NODE_TYPE_CONDITIONAL)
        return;
    lock_take(&conditionals_lock);
    spans_remove_overlapping(&conditionals, span_of(node, 1));
    Conditional *known = spans_add(&conditionals, span_of(node, 1), sizeof *known);
    if (known)
        *known = (Conditional){known->node, parameters->conditional.bodies,
                               parameters->conditional.count};
    lock_release(&conditionals_lock);
}

static Conditional conditional_at(CUgraphNode node) {
    lock_take(&conditionals_lock);
    const Conditional *known = spans_find(&conditionals, span_of(node, 1));
    Conditional found = known ? *known : (Conditional){0};
    lock_release(&conditionals_lock);
    return found;
}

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
    graph->words[graph->count++] = (Word){word, graph->node, graph->outermost, certain};
}

static void add_kernel(Graph *graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch) {
    const Kernel *kernel = kernels_find(launch->function ? launch->function : launch->kernel);
    graph->node = node;
    if (kernel)
        launch_scan(kernel, kernels_arguments(launch->parameters, launch->extra), add_word, graph);
}

typedef void NodeVisitor(void *data, CUgraphNode node, int type, CUgraphNode outermost);

/* The nodes of child graphs and bodies too. `outer` is the node that `source` is within, or null.
 */
static void each_node(CUgraph source, CUgraphNode outer, NodeVisitor *visit, void *data) {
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
        CUgraphNode outermost = outer ? outer : nodes[i];
        Conditional inner =
            type == CU_GRAPH_NODE_TYPE_CONDITIONAL ? conditional_at(nodes[i]) : (Conditional){0};
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && !cu.graph_child(nodes[i], &child))
            inner = (Conditional){.bodies = &child, 1};
        for (size_t body = 0; body < inner.count; body++)
            each_node(inner.bodies[body], outermost, visit, data);
        visit(data, nodes[i], type, outermost);
    }
    next.free(nodes);
}

static void add_node(void *graph, CUgraphNode node, int type, CUgraphNode outermost) {
    CUDA_KERNEL_NODE_PARAMS launch = {0};
    ((Graph *)graph)->outermost = outermost;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && !cu.graph_kernel(node, &launch))
        add_kernel(graph, node, &launch);
}

static void change_host_node(void *change, CUgraphNode node, int type, CUgraphNode outermost) {
    (void)outermost;
    CUDA_HOST_NODE_PARAMS call;
    if (type != CU_GRAPH_NODE_TYPE_HOST || cu.graph_host(node, &call))
        return;
    ((void (*)(CUDA_HOST_NODE_PARAMS *))change)(&call);
    cu.graph_set_host(node, &call);
}

void graphs_wrap_callbacks(CUgraph graph) {
    if (callbacks_need_wrapping())
        each_node(graph, NULL, change_host_node, callbacks_wrap_node);
}

void graphs_unwrap_callbacks(CUgraph graph) {
    if (callbacks_need_wrapping())
        each_node(graph, NULL, change_host_node, callbacks_unwrap_node);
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
        each_node(graph, NULL, add_node, known);
    }
    lock_release(&lock);
}

/* Needs the lock. */
static Graph *without_node(CUgraphExec executable, CUgraphNode node) {
    Graph *graph = find_or_add(executable);
    if (!graph)
        return NULL;
    size_t kept = 0;
    graph->outermost = node;
    for (size_t i = 0; i < graph->count; i++)
        if (graph->words[i].node == node)
            graph->outermost = graph->words[i].outermost;
        else if (graph->words[i].outermost != node)
            graph->words[kept++] = graph->words[i];
    graph->count = kept;
    return graph;
}

void graphs_learn_node(CUgraphExec executable, CUgraphNode node,
                       const CUDA_KERNEL_NODE_PARAMS *launch) {
    lock_take(&lock);
    Graph *graph = without_node(executable, node);
    if (graph)
        add_kernel(graph, node, launch);
    lock_release(&lock);
}

void graphs_learn_child(CUgraphExec executable, CUgraphNode node, CUgraph child) {
    lock_take(&lock);
    Graph *graph = cu.function_parameter ? without_node(executable, node) : NULL;
    if (graph)
        each_node(child, node, add_node, graph);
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
