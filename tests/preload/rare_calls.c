/* The driver's newer and rarer calls, on the shim's memory. "bare" shows what they do without it.
 */
#include "shim/launch/stream_value_kernel.h"
#include "tests/harness/whereabouts.h"

#include <dlfcn.h>
#include <unistd.h>

#define BYTES (4 * MIB)
#define NONE ((size_t)0)

/* Each argument is passed in a word. */
typedef CUresult Call(const void *first, ...);

static CUstream stream;

static Call *call(const char *name) {
    Call *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    if (!function)
        skip("the driver is too old");
    return function;
}

static void start(void) {
    gpu_start(0);
    stream = gpu_stream();
}

typedef void Operate(CUstreamBatchMemOpParams operation);

static void by_its_own_call(CUstreamBatchMemOpParams operation) {
    static const char *const names[] = {
        [CU_STREAM_MEM_OP_WAIT_VALUE_32] = "cuStreamWaitValue32_v2",
        [CU_STREAM_MEM_OP_WRITE_VALUE_32] = "cuStreamWriteValue32_v2",
        [CU_STREAM_MEM_OP_WAIT_VALUE_64] = "cuStreamWaitValue64_v2",
        [CU_STREAM_MEM_OP_WRITE_VALUE_64] = "cuStreamWriteValue64_v2"};
    OK(call(names[operation.type])(stream, operation.address, operation.value, operation.flags));
}

static void in_a_batch(CUstreamBatchMemOpParams operation) {
    OK(call("cuStreamBatchMemOp_v2")(stream, 1, &operation, 0));
}

static void by_the_shims_kernel(CUstreamBatchMemOpParams operation) {
    static CUfunction kernel;
    void *library = NULL;
    if (!kernel) {
        OK(api.cuLibraryLoadData(&library, STREAM_VALUE_PTX, NULL, NULL, 0, NULL, NULL, 0));
        OK(api.cuLibraryGetKernel(&kernel, library, STREAM_VALUE_KERNEL));
    }
    bool writes = operation.type == CU_STREAM_MEM_OP_WRITE_VALUE_32 ||
                  operation.type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    uint64_t how = (writes ? STREAM_VALUE_WRITE : operation.flags) |
                   (operation.type >= CU_STREAM_MEM_OP_WAIT_VALUE_64 ? STREAM_VALUE_WIDE : 0);
    OK(gpu_launch(kernel, 1, stream, (void *[]){&operation.address, &operation.value, &how}));
}

static void check_values(Operate *operate) {
    static const struct {
        unsigned condition;
        uint64_t value, unmet, met;
    } waits[] = {{CU_STREAM_WAIT_VALUE_GEQ, 5, UINT64_MAX, 6},
                 {CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
                 {CU_STREAM_WAIT_VALUE_AND, 6, 9, 2},
                 {CU_STREAM_WAIT_VALUE_NOR, 1, UINT64_MAX - 1, UINT64_MAX - 2}};
    start();
    unsigned *words = counting(BYTES, 0);
    OK(api.cuMemHostRegister(words, BYTES, CU_MEMHOST_DEVICEMAP));
    volatile uint64_t *flags = (volatile uint64_t *)(void *)(words + MIB / 2);
    for (size_t i = 0; i < 2 * COUNT_OF(waits); i++) {
        bool wide = i % 2;
        flags[0] = waits[i / 2].unmet;
        flags[1] = UINT64_MAX;
        operate((CUstreamBatchMemOpParams){
            wide ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WAIT_VALUE_32,
            (CUdeviceptr)flags, waits[i / 2].value, waits[i / 2].condition});
        operate((CUstreamBatchMemOpParams){wide ? CU_STREAM_MEM_OP_WRITE_VALUE_64
                                                : CU_STREAM_MEM_OP_WRITE_VALUE_32,
                                           (CUdeviceptr)(flags + 1), 7});
        usleep(2000);
        bool waited = api.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY && flags[1] == UINT64_MAX;
        flags[0] = waits[i / 2].met;
        OK(api.cuStreamSynchronize(stream));
        CHECK(waited);
        CHECK(flags[1] == (wide ? 7 : UINT64_MAX << 32 | 7));
    }
    CHECK(!expected_kind() || !bytes_on_gpu(words, BYTES));
}

CASE(a_stream_writes_and_awaits_values_in_registered_memory, "bare") {
    check_values(by_its_own_call);
}

CASE(and_does_so_in_batches, "bare") {
    check_values(in_a_batch);
}

/* So the kernel that serves managed memory is tried where that may not be used. */
CASE(the_shims_kernel_does_the_same, "once") {
    check_values(by_the_shims_kernel);
}

CASE(the_driver_does_not_free_or_describe_malloc_memory, "bare") {
    start();
    void *base = NULL;
    size_t size = 0;
    int value = 1;
    /* Such a one begins where its block does. */
    void *words = aligned_alloc(2 * MIB, 40 * MIB);
    CHECK_OWNED(words);
    CHECK_EQUAL(api.cuMemFree(words), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemFreeHost(words), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(call("cuMemGetAddressRange_v2")(&base, &size, words), CUDA_ERROR_NOT_FOUND);
    CHECK_EQUAL(call("cuPointerSetAttribute")(&value, 6, words), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(call("cuMemRangeGetAttribute")(&value, sizeof value, 1, words, MIB),
                CUDA_ERROR_INVALID_VALUE);
    CHECK_OWNED(words);
    OK(api.cuMemHostRegister((char *)words + MIB, MIB, 0));
    OK(call("cuMemGetAddressRange_v2")(&base, &size, (char *)words + MIB + 8));
    CHECK(base == (char *)words + MIB && size == MIB);
}

static void use_heap_in(CUcontext context) {
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    unsigned *words = counting(BYTES, 0);
    OK(api.cuCtxSetCurrent(context));
    OK(api.cuModuleLoadData(&module, KERNELS_PTX));
    OK(api.cuModuleGetFunction(&kernel, module, "add_one"));
    OK(gpu_launch(kernel, 1, NULL, (void *[]){&words, &(unsigned){1}}));
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(words[0], 1);
    free(words);
}

static void check_memory_still_goes_back(void) {
    start();
    free(counting_on_gpu(40 * MIB, 0));
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    CHECK_EQUAL(umshim_counter("idle_bytes"), 0);
}

CASE(a_context_may_end_by_being_detached, "native") {
    CUcontext context = NULL;
    start();
    OK(api.cuCtxCreate(&context, 0, 0));
    use_heap_in(context);
    OK(call("cuCtxDetach")(context));
    check_memory_still_goes_back();
}

CASE(a_green_context_may_take_the_primary_one_with_it, "native") {
    _Alignas(8) char processors[KIB] = "";
    void *description = NULL;
    void *green = NULL;
    CUcontext context = NULL;
    start();
    if (!STANDIN(count)) {
        OK(call("cuDeviceGetDevResource")(NULL, processors, 1));
        OK(call("cuDevResourceGenerateDesc")(&description, processors, 1));
    }
    OK(call("cuGreenCtxCreate")(&green, description, 0, 1));
    OK(call("cuCtxFromGreenCtx")(&context, green));
    use_heap_in(gpu_context);
    use_heap_in(context);
    OK(api.cuCtxSetCurrent(NULL));
    OK(api.cuDevicePrimaryCtxRelease(0));
    OK(call("cuGreenCtxDestroy")(green));
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    check_memory_still_goes_back();
}

CASE(a_recapture_is_left_undisturbed, "standin UMSHIM_RETAIN=0") {
    CUgraph graph = NULL;
    start();
    unsigned *words = counting(BYTES, 0);
    run_kernel_on(counting(BYTES, 0), BYTES);
    OK(call("cuStreamBeginRecaptureToGraph")(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, NULL, NULL,
                                             NULL));
    gpu_add_one(words, 1, stream);
    OK(api.cuMemcpyHtoDAsync(words, counting(BYTES, 0), 4, stream));
    free(counting(40 * MIB, 0));
    OK(api.cuStreamEndCapture(stream, &graph));
}

static CUgraphNodeParams kernel_on(unsigned *words) {
    static unsigned *argument;
    static unsigned one = 1;
    static void *parameters[] = {&argument, &one};
    argument = words;
    return (CUgraphNodeParams){
        CU_GRAPH_NODE_TYPE_KERNEL,
        .kernel = {gpu_kernel("add_one"), {1, 1, 1}, {1, 1, 1}, .parameters = parameters}};
}

static CUgraphNode add_node(CUgraph graph, CUgraphNodeParams *described) {
    CUgraphNode node = NULL;
    OK(call("cuGraphAddNode_v2")(&node, graph, NULL, NULL, NONE, described));
    return node;
}

static CUgraph new_graph(void) {
    CUgraph graph = NULL;
    OK(call("cuGraphCreate")(&graph, 0));
    return graph;
}

static CUgraph graph_on(unsigned *words, CUgraphNode *node) {
    CUgraph graph = new_graph();
    CUgraphNodeParams described = kernel_on(words);
    *node = add_node(graph, &described);
    return graph;
}

static void check_launch_sends(CUgraphExec executable, unsigned *words) {
    OK(api.cuGraphLaunch(executable, stream));
    CHECK_ON_GPU(words, BYTES);
    CHECK_EQUAL(words[0], 1);
}

CASE(a_node_that_is_given_new_arguments_has_them_sent, "moving native") {
    CUgraphExec executable = NULL;
    CUgraphNode node = NULL;
    start();
    unsigned *old = counting(BYTES, 0);
    unsigned *words = counting(BYTES, 0);
    OK(api.cuGraphInstantiateWithFlags(&executable, graph_on(old, &node), 0));
    CUgraphNodeParams described = kernel_on(words);
    OK(call("cuGraphExecNodeSetParams")(executable, node, &described));
    check_launch_sends(executable, words);
    CHECK_AT_HOME(old, BYTES);
}

CASE(so_does_a_new_child_graph, "moving native") {
    CUgraphExec executable = NULL;
    CUgraphNode inner = NULL;
    start();
    unsigned *arrays[] = {counting(BYTES, 0), counting(BYTES, 0), counting(BYTES, 0)};
    CUgraph graph = new_graph();
    CUgraphNodeParams described = {CU_GRAPH_NODE_TYPE_GRAPH};
    described.child = graph_on(arrays[0], &inner);
    CUgraphNode node = add_node(graph, &described);
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(call("cuGraphExecChildGraphNodeSetParams")(executable, node, graph_on(arrays[1], &inner)));
    check_launch_sends(executable, arrays[1]);
    described.child = graph_on(arrays[2], &inner);
    OK(call("cuGraphExecNodeSetParams")(executable, node, &described));
    check_launch_sends(executable, arrays[2]);
    CHECK_AT_HOME(arrays[0], BYTES);
}

CASE(and_the_body_of_a_conditional_node, "moving native") {
    CUgraphExec executable = NULL;
    start();
    unsigned *words = counting(BYTES, 0);
    CUgraph graph = new_graph();
    CUgraphNodeParams described = {CU_GRAPH_NODE_TYPE_CONDITIONAL};
    described.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){.count = 1, .context = gpu_context};
    if (!STANDIN(count))
        OK(call("cuGraphConditionalHandleCreate")(&described.conditional.handle, graph, gpu_context,
                                                  1, 1));
    add_node(graph, &described);
    CUgraphNodeParams kernel = kernel_on(words);
    add_node(described.conditional.bodies[0], &kernel);
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    check_launch_sends(executable, words);
}

static CUgraph captured_upload(void *to, const void *from) {
    CUgraph graph = NULL;
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(api.cuMemcpyHtoDAsync(to, from, KIB, stream));
    OK(api.cuStreamEndCapture(stream, &graph));
    return graph;
}

CASE(an_update_may_swap_one_large_buffer_for_another, "bare") {
    CUgraphExec executable = NULL;
    void *detail[4] = {0};
    unsigned small[KIB / sizeof(unsigned)] = {0};
    start();
    void *device = gpu_allocate(KIB);
    OK(api.cuGraphInstantiateWithFlags(&executable, captured_upload(device, counting(100 * KIB, 0)),
                                       0));
    OK(call("cuGraphExecUpdate_v2")(executable, captured_upload(device, counting(BYTES, 3)),
                                    detail));
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    OK(api.cuMemcpyDtoH(small, device, KIB));
    CHECK(counts_from(small, KIB, 3));
}

CASE(a_program_for_hmm_may_attach_and_discard, "standin bare STANDIN_PAGEABLE=1") {
    start();
    unsigned *words = counting(BYTES, 0);
    OK(call("cuStreamAttachMemAsync")(stream, words, BYTES, 4));
    OK(call("cuMemDiscardBatchAsync")(&words, &(size_t){BYTES}, (size_t)1, NONE, stream));
    OK(api.cuStreamSynchronize(stream));
    check_kernel_reaches(words, BYTES);
}

CASE(a_texture_or_a_tensor_map_has_its_array_sent, "standin moving native") {
    uintptr_t handle = 0;
    start();
    unsigned *arrays[] = {counting(BYTES, 0), counting(BYTES, 0)};
    OK(call("cuTexObjectCreate")(
        &handle, &(CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_LINEAR, .pointer = (CUdeviceptr)arrays[0]},
        NULL, NULL));
    OK(call("cuTensorMapEncodeTiled")(&handle, 0, 1, arrays[1]));
    CHECK_ON_GPU(arrays[0], BYTES);
    CHECK_ON_GPU(arrays[1], BYTES);
}

CASE(a_deprecated_launch_keeps_its_memory, "standin locked UMSHIM_START=lazy UMSHIM_RETAIN=0") {
    unsigned *early = calloc(1, 40 * MIB);
    start();
    CUfunction kernel = gpu_kernel("add_one");
    OK(call("cuParamSetv")(kernel, 0, (uintptr_t[]){(uintptr_t)early, 1}, 2 * sizeof early));
    OK(call("cuLaunchGridAsync")(kernel, 1, 1, stream));
    CHECK_KIND(early, UMSHIM_KIND_REGISTERED);
    free(early);
    OK(api.cuStreamSynchronize(stream));
}
