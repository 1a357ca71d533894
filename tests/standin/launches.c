/* Modules, launches and graphs. */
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

static size_t offset_of(const Kernel *kernel, size_t index) {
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
    *offset = offset_of(kernel, index);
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

static Work work_of(Kernel *kernel, void **parameters, void **extra) {
    Work work = {kernel->type->run, .kernel = kernel};
    for (size_t i = 0; parameters && kernel->type->sizes[i]; i++)
        read_program(work.arguments + offset_of(kernel, i), parameters[i], kernel->type->sizes[i]);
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
    return streams_submit(stream, work_of(kernel, parameters, extra));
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
    *type = node->kernel          ? CU_GRAPH_NODE_TYPE_KERNEL
            : node->host_function ? CU_GRAPH_NODE_TYPE_HOST
                                  : 1;
    return CUDA_SUCCESS;
}

API(cuGraphChildGraphNodeGetGraph, (void)) {
    return CUDA_ERROR_INVALID_VALUE; /* A capture makes none. */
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
        parameters[i] = node->arguments + offset_of(node->kernel, i);
    *described =
        (CUDA_KERNEL_NODE_PARAMS){node->kernel, {1, 1, 1}, {1, 1, 1}, .parameters = parameters};
    return CUDA_SUCCESS;
}

API(cuGraphExecKernelNodeSetParams_v2,
    (Graph * executable, Work *node, const CUDA_KERNEL_NODE_PARAMS *described)) {
    ENTER(NEEDS_INIT);
    Work *instance = instance_of(executable, node);
    Work *following = instance->next;
    *instance = work_of(described->function, described->parameters, described->extra);
    instance->node = node;
    instance->next = following;
    return CUDA_SUCCESS;
}
#endif

API(cuGraphInstantiateWithFlags, (Graph * *executable, CUgraph graph, uint64_t flags)) {
    ENTER(NEEDS_CONTEXT);
    *executable = calloc(1, sizeof **executable);
    Work **end = &(*executable)->first;
    for (Work *node = graph->first; node; node = node->next, end = &(*end)->next) {
        *end = memcpy(malloc(sizeof *node), node, sizeof *node);
        (*end)->node = node;
    }
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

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

STREAM_API(cuGraphLaunch, _ptsz, (Graph * executable, CUstream stream), (executable, stream)) {
    CUresult error = CUDA_SUCCESS;
    for (const Work *work = executable->first; !error && work; work = work->next)
        error = streams_submit(streams_resolve(stream, default_stream), *work);
    return error;
}
