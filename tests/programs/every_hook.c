/* Calls each of the shim's driver hooks by its exported name, on the shim's memory, checks what it
 * did, and prints its name. For the stand-in, where an array is device memory. */
#include "shim/api/umshim.h"
#include "tests/harness/gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTES (4 * MIB) /* as the driver uploads without staging */
#define ROWS ((size_t)4)
#define ROW (BYTES / ROWS)
#define NONE ((size_t)0)

/* Each argument is passed in a word. */
typedef CUresult Call(const void *first, ...);

static unsigned char *host, *device;
static CUstream stream;
static CUfunction add_one;

static Call *hook(const char *stem, const char *suffix) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", stem, suffix);
    Dl_info object;
    Call *function = dlsym(RTLD_DEFAULT, name);
    CHECK(function && dladdr(function, &object) && strstr(object.dli_fname, "libumshim"));
    puts(name);
    return function;
}

#define FOR_EACH_FORM(suffix, ...)                                                                 \
    for (const char *const *each = (const char *const[]){__VA_ARGS__, NULL}, *suffix = *each;      \
         (suffix); (suffix) = *++each)

#define COPY_FORMS "", "_ptds", "Async", "Async_ptsz"
#define COPY_FORMS_V2 "_v2", "_v2_ptds", "Async_v2", "Async_v2_ptsz"

static void finish(void) {
    OK(api.cuCtxSynchronize());
}

/* An upload has read all of its source when it returns. */
static void check_upload(CUresult result) {
    unsigned char sent = host[0];
    OK(result);
    memset(host, sent + 1, BYTES);
    finish();
    CHECK(device[0] == sent && device[BYTES - 1] == sent);
}

static void check_download(CUresult result) {
    OK(result);
    CHECK(host[0] == device[0] && host[BYTES - 1] == device[0]);
    memset(host, host[0] + 1, BYTES);
}

static void copy_lines(void) {
    FOR_EACH_FORM (form, COPY_FORMS) {
        check_upload(hook("cuMemcpy", form)(device, host, BYTES, stream));
        check_upload(
            hook("cuMemcpyPeer", form)(device, gpu_context, host, gpu_context, BYTES, stream));
    }
    FOR_EACH_FORM (form, COPY_FORMS_V2) {
        check_upload(hook("cuMemcpyHtoD", form)(device, host, BYTES, stream));
        check_download(hook("cuMemcpyDtoH", form)(host, device, BYTES, stream));
        check_upload(hook("cuMemcpyDtoD", form)(device, host, BYTES, stream));
        check_upload(hook("cuMemcpyHtoA", form)(device, NONE, host, BYTES, stream));
        check_download(hook("cuMemcpyAtoH", form)(host, device, NONE, BYTES, stream));
    }
    FOR_EACH_FORM (form, "", "_ptds") {
        check_upload(hook("cuMemcpyDtoA_v2", form)(device, NONE, host, BYTES));
        check_download(hook("cuMemcpyAtoD_v2", form)(host, device, NONE, BYTES));
    }
}

static void copy_in_graph(CUDA_MEMCPY3D *box) {
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    CUgraphExec executable = NULL;
    OK(((Call *)gpu_unhooked("cuGraphCreate"))(&graph, 0));
    OK(hook("cuGraphAddMemcpyNode", "")(&node, graph, NULL, NONE, box, gpu_context));
    OK(hook("cuGraphMemcpyNodeSetParams", "")(node, box));
    OK(hook("cuGraphNodeSetParams",
            "")(node, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_MEMCPY, .copy = {.copy = *box}}));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(hook("cuGraphExecMemcpyNodeSetParams", "")(executable, node, box, gpu_context));
    OK(api.cuGraphLaunch(executable, stream));
    check_upload(api.cuStreamSynchronize(stream));
}

static void copy_shapes(void) {
    CUDA_MEMCPY2D sheet = {
        {.type = CU_MEMORYTYPE_HOST, .host = host, .pitch = ROW},
        {.type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device, .pitch = ROW},
        ROW,
        ROWS};
    CUDA_MEMCPY3D box = {
        {.type = CU_MEMORYTYPE_HOST, .host = host, .pitch = ROW, .height = 1},
        {.type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device, .pitch = ROW, .height = 1},
        ROW,
        1,
        ROWS};
    FOR_EACH_FORM (form, COPY_FORMS_V2) {
        check_upload(hook("cuMemcpy2D", form)(&sheet, stream));
        check_upload(hook("cuMemcpy3D", form)(&box, stream));
    }
    FOR_EACH_FORM (form, COPY_FORMS)
        check_upload(hook("cuMemcpy3DPeer", form)(&box, stream));
    FOR_EACH_FORM (form, "", "_ptds")
        check_upload(hook("cuMemcpy2DUnaligned_v2", form)(&sheet));
    copy_in_graph(&box);
}

static void copy_batches(void) {
    size_t bytes = BYTES;
    size_t first = 0;
    size_t one = 1;
    CUmemcpyAttributes order = {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CUDA_MEMCPY3D_BATCH_OP box = {{CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)host},
                                  {CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)device},
                                  ROW,
                                  ROWS,
                                  1,
                                  CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    FOR_EACH_FORM (form, "", "_ptsz") {
        check_upload(hook("cuMemcpyBatchAsync", form)(&device, &host, &bytes, one, &order, &first,
                                                      one, NULL, stream));
        check_upload(hook("cuMemcpyBatchAsync_v2", form)(&device, &host, &bytes, one, &order,
                                                         &first, one, stream));
        check_upload(hook("cuMemcpy3DBatchAsync", form)((void *)one, &box, NULL, NONE, stream));
        check_upload(hook("cuMemcpy3DBatchAsync_v2", form)((void *)one, &box, NONE, stream));
        check_upload(
            hook("cuMemcpyWithAttributesAsync", form)(device, host, BYTES, &order, stream));
        check_upload(hook("cuMemcpy3DWithAttributesAsync", form)(&box, NONE, stream));
    }
}

static void fill_memory(void) {
    static const char *const stems[] = {"cuMemsetD8",   "cuMemsetD16",   "cuMemsetD32",
                                        "cuMemsetD2D8", "cuMemsetD2D16", "cuMemsetD2D32"};
    unsigned value = 0;
    for (size_t i = 0; i < COUNT_OF(stems); i++)
        FOR_EACH_FORM (form, "_v2", "_v2_ptds", "Async", "Async_ptsz") {
            size_t size = (size_t)1 << i % 3;
            value += 0x01010101;
            OK(i < 3 ? hook(stems[i], form)(host, value, BYTES / size, stream)
                     : hook(stems[i], form)(host, ROW, value, ROW / size, ROWS, stream));
            finish();
            CHECK(host[0] == (value & 0xff) && host[BYTES - 1] == host[0]);
        }
}

static void pass_values(void) {
    uint64_t value = 0;
    FOR_EACH_FORM (form, "", "_ptsz", "_v2", "_v2_ptsz") {
        OK(hook("cuStreamWriteValue64", form)(stream, host, ++value, 0));
        OK(hook("cuStreamWaitValue64", form)(stream, host, value, CU_STREAM_WAIT_VALUE_EQ));
        OK(hook("cuStreamWriteValue32", form)(stream, host, ++value, 0));
        OK(hook("cuStreamWaitValue32", form)(stream, host, value, CU_STREAM_WAIT_VALUE_EQ));
        value++;
        CUstreamBatchMemOpParams writes[] = {
            {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)host, value},
            {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)device, value}};
        OK(hook("cuStreamBatchMemOp", form)(stream, COUNT_OF(writes), writes, 0));
        finish();
        CHECK(host[0] == value && device[0] == value);
    }
}

static void check_added(CUresult result) {
    static unsigned launches;
    OK(result);
    finish();
    CHECK_EQUAL(*(unsigned *)(void *)host, ++launches);
}

static void *arguments[] = {&host, &(unsigned){1}};

static void launch_kernels(void) {
    CUlaunchConfig config = {.stream = stream};
    memset(host, 0, BYTES);
    FOR_EACH_FORM (form, "", "_ptsz") {
        check_added(
            hook("cuLaunchKernel", form)(add_one, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
        check_added(hook("cuLaunchCooperativeKernel", form)(add_one, 1, 1, 1, 1, 1, 1, 0, stream,
                                                            arguments));
        check_added(hook("cuLaunchKernelEx", form)(&config, add_one, arguments, NULL));
    }
    OK(((Call *)gpu_unhooked("cuParamSetv"))(add_one, 0, (uintptr_t[]){(uintptr_t)host, 1},
                                             2 * sizeof host));
    FOR_EACH_FORM (form, "", "Grid", "GridAsync")
        check_added(hook("cuLaunch", form)(add_one, 1, 1, stream));
    check_added(hook("cuLaunchCooperativeKernelMultiDevice",
                     "")(&(CUDA_LAUNCH_PARAMS){add_one, .stream = stream, arguments}, 1, 0));
    FOR_EACH_FORM (form, "Tiled", "Im2col", "Im2colWide") {
        void *mapped = NULL;
        OK(hook("cuTensorMapEncode", form)(&mapped, 0, 1, host));
        CHECK(mapped == host);
    }
    OK(hook("cuTexObjectCreate", "")(&(uint64_t){0}, &(CUDA_RESOURCE_DESC){0}, NULL, NULL));
}

static void count_call(void *calls) {
    ++*(int *)calls;
}

static void count_callback(CUstream from, CUresult status, void *calls) {
    *(int *)calls += from && !status;
}

static CUgraph end_capture(CUresult begun, const char *form, int *calls) {
    CUgraph graph = NULL;
    OK(begun);
    gpu_add_one(host, 1, stream);
    OK(api.cuLaunchHostFunc(stream, count_call, calls));
    OK(hook("cuStreamEndCapture", form)(stream, &graph));
    return graph;
}

static void run_graphs(void) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    int calls[2] = {0};
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    FOR_EACH_FORM (form, "", "_ptsz") {
        end_capture(hook("cuStreamBeginCapture", form)(stream), form, calls);
        graph = end_capture(hook("cuStreamBeginCapture_v2", form)(stream, mode), form, calls);
        graph = end_capture(
            hook("cuStreamBeginCaptureToGraph", form)(stream, graph, NULL, NULL, NONE, mode), form,
            calls);
        graph = end_capture(
            hook("cuStreamBeginRecaptureToGraph", form)(stream, mode, graph, NULL, NULL), form,
            calls);
        OK(hook("cuStreamBeginCaptureToCig", form)(stream, NULL));
        OK(hook("cuStreamEndCaptureToCig", form)(stream));
    }
    FOR_EACH_FORM (form, "", "_v2", "WithFlags", "WithParams", "WithParams_ptsz") {
        if (executable)
            OK(hook("cuGraphExecDestroy", "")(executable));
        OK(hook("cuGraphInstantiate", form)(&executable, graph, NULL, NULL, NONE));
        check_added(
            hook("cuGraphLaunch", strstr(form, "_ptsz") ? "_ptsz" : "")(executable, stream));
    }
    CUgraphNode nodes[2];
    OK(api.cuGraphGetNodes(graph, nodes, &(size_t){2}));
    FOR_EACH_FORM (form, "", "_v2") {
        CUDA_KERNEL_NODE_PARAMS kernel = {add_one, .parameters = arguments};
        OK(hook("cuGraphExecUpdate", form)(executable, graph, NULL, NULL));
        OK(hook("cuGraphExecKernelNodeSetParams", form)(executable, nodes[0], &kernel));
        OK(hook("cuGraphExecHostNodeSetParams",
                "")(executable, nodes[1], &(CUDA_HOST_NODE_PARAMS){count_call, calls + 1}));
        check_added(api.cuGraphLaunch(executable, stream));
    }
    OK(hook("cuGraphExecNodeSetParams",
            "")(executable, nodes[1],
                &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_HOST, .host = {count_call, calls}}));
    check_added(api.cuGraphLaunch(executable, stream));
    CHECK(calls[0] == 6 && calls[1] == 2);
}

static void nest_graphs(void) {
    CUgraph graphs[3];
    CUgraphNode node = NULL;
    CUgraphExec executable = NULL;
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        OK(((Call *)gpu_unhooked("cuGraphCreate"))(&graphs[i], 0));
    CUgraphNodeParams kernel = {CU_GRAPH_NODE_TYPE_KERNEL,
                                .kernel = {add_one, .parameters = arguments}};
    OK(hook("cuGraphAddNode", "")(&node, graphs[0], NULL, NONE, &kernel));
    FOR_EACH_FORM (form, "_v2", "_v3")
        OK(hook("cuGraphAddNode",
                form)(&node, graphs[2], NULL, NULL, NONE,
                      &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_GRAPH, .child = graphs[1]}));
    OK(api.cuGraphInstantiateWithFlags(&executable, graphs[2], 0));
    OK(hook("cuGraphExecChildGraphNodeSetParams", "")(executable, node, graphs[0]));
    check_added(api.cuGraphLaunch(executable, stream));
}

static void wait_for_work(void) {
    int calls = 0;
    CUevent event = NULL;
    FOR_EACH_FORM (form, "", "_ptsz") {
        OK(hook("cuLaunchHostFunc", form)(stream, count_call, &calls));
        OK(hook("cuLaunchHostFunc_v2", form)(stream, count_call, &calls, 0));
        OK(hook("cuStreamAddCallback", form)(stream, count_callback, &calls, 0));
        OK(hook("cuStreamSynchronize", form)(stream));
        OK(hook("cuStreamQuery", form)(stream));
    }
    CHECK_EQUAL(calls, 6);
    OK(((Call *)gpu_unhooked("cuEventCreate"))(&event, 0));
    OK(((Call *)gpu_unhooked("cuEventRecord"))(event, stream));
    OK(hook("cuEventSynchronize", "")(event));
    OK(hook("cuEventQuery", "")(event));
    FOR_EACH_FORM (form, "", "_v2") {
        gpu_add_one(host, 1, stream);
        check_added(hook("cuCtxSynchronize", form)(NULL));
    }
}

static void give_hints(void) {
    CUmemLocation gpu = {CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemLocation cpu = {CU_MEM_LOCATION_TYPE_HOST};
    __typeof__(standin_bytes_on) *bytes_on = gpu_unhooked("standin_bytes_on");
    size_t on_gpu = umshim_kind(host) >= UMSHIM_KIND_MANAGED ? BYTES : 0;
    FOR_EACH_FORM (form, "", "_ptsz") {
        OK(hook("cuMemPrefetchAsync", form)(host, BYTES, 0, stream));
        finish();
        CHECK_EQUAL(bytes_on(host, BYTES, 0), on_gpu);
        OK(hook("cuMemPrefetchAsync_v2", form)(host, BYTES, cpu, 0, stream));
        finish();
        CHECK_EQUAL(bytes_on(host, BYTES, 0), 0);
        OK(hook("cuMemPrefetchBatchAsync", form)(&host, &(size_t){BYTES}, (size_t)1, &gpu,
                                                 &(size_t){0}, (size_t)1, NONE, stream));
        finish();
        CHECK_EQUAL(bytes_on(host, BYTES, 0), on_gpu);
        OK(hook("cuMemDiscardAndPrefetchBatchAsync", form)(&host, &(size_t){BYTES}, (size_t)1, &cpu,
                                                           &(size_t){0}, (size_t)1, NONE, stream));
        OK(hook("cuMemDiscardBatchAsync", form)(&(void *){host + MIB}, &(size_t){MIB}, (size_t)1,
                                                NONE, stream));
        OK(hook("cuStreamAttachMemAsync", form)(stream, host, BYTES, 4));
        finish();
        CHECK_EQUAL(bytes_on(host, BYTES, 0), 0);
    }
    int advised = -1;
    CHECK_EQUAL(hook("cuMemRangeGetAttributes", "")(&(void *){&advised}, &(size_t){sizeof advised},
                                                    &(int){1}, (size_t)1, host, BYTES),
                hook("cuMemRangeGetAttribute", "")(&advised, sizeof advised, 1, host, BYTES));
    CHECK_EQUAL(advised >= 0, umshim_kind(host) == UMSHIM_KIND_MANAGED);
    OK(hook("cuMemAdvise", "")(host, BYTES, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, 0));
    OK(hook("cuMemAdvise", "_v2")(host, BYTES, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, gpu));
}

static void register_memory(void) {
    int which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    int type = 0;
    FOR_EACH_FORM (form, "", "_v2") {
        void *seen = NULL;
        OK(hook("cuMemHostRegister", form)(host, BYTES, CU_MEMHOST_DEVICEMAP));
        OK(hook("cuMemHostGetDevicePointer", form)(&seen, host, 0));
        OK(hook("cuMemHostGetFlags", "")(&(unsigned){0}, host));
        OK(hook("cuPointerGetAttribute", "")(&type, which, host));
        CHECK(seen == host && type == CU_MEMORYTYPE_HOST);
        size_t bytes = 0;
        OK(hook("cuMemGetAddressRange", "_v2")(&seen, &bytes, host + 1));
        CHECK(seen == host && bytes == BYTES);
        OK(hook("cuPointerSetAttribute", "")(&type, 6, host));
        OK(hook("cuMemHostUnregister", "")(host));
        OK(hook("cuPointerGetAttributes", "")((void *)1, &which, &(void *){&type}, host));
        CHECK_EQUAL(type, 0);
    }
}

static void take_device_memory(void) {
    void *memory = NULL;
    size_t before = 0;
    size_t after = 0;
    size_t bytes = BYTES;
    OK(hook("cuMemGetInfo", "_v2")(&before, &after));
    FOR_EACH_FORM (form, "_v2", "Async", "Async_ptsz", "FromPoolAsync", "FromPoolAsync_ptsz")
        OK(hook("cuMemAlloc", form)(&memory, bytes, NULL, NULL));
    FOR_EACH_FORM (name, "cuArrayCreate_v2", "cuArray3DCreate_v2", "cuMipmappedArrayCreate")
        OK(hook(name, "")(&memory, &bytes, 1));
    OK(hook("cuMemAllocPitch", "_v2")(&memory, &bytes, ROW, ROWS, 4));
    OK(hook("cuMemFree", "_v2")(memory));
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
    OK(hook("cuMemCreate", "")(&memory, BYTES, &where, NONE));
    OK(api.cuMemGetInfo(&after, &bytes));
    CHECK_EQUAL(before - after, 9 * BYTES);
    OK(((Call *)gpu_unhooked("cuMemAddressReserve"))(&memory, BYTES, NONE, NONE, NONE));
    OK(hook("cuMemAddressFree", "")(memory, BYTES));
    FOR_EACH_FORM (form, "_v2", "Host", "Async", "Async_ptsz")
        CHECK_EQUAL(hook("cuMemFree", form)(host, stream), CUDA_ERROR_INVALID_VALUE);
}

static void change_contexts(void) {
    void *handle = NULL;
    OK(hook("cuModuleLoadData", "")(&handle, KERNELS_PTX));
    OK(hook("cuModuleUnload", "")(handle));
    OK(hook("cuModuleLoadData", "Ex")(&handle, KERNELS_PTX, 0, NULL, NULL));
    OK(hook("cuLibraryUnload", "")(handle));
    OK(hook("cuLibraryLoadData", "")(&handle, KERNELS_PTX));
    FOR_EACH_FORM (form, "_v3", "_v4") {
        OK(hook("cuCtxCreate", form)(&handle, NULL, 0, 0, 0));
        OK(hook("cuCtxDetach", "")(handle));
    }
    OK(((Call *)gpu_unhooked("cuGreenCtxCreate"))(&handle, NULL, 0));
    OK(hook("cuGreenCtxDestroy", "")(handle));
    OK(hook("cuCtxSetLimit", "")(NULL, KIB));
    FOR_EACH_FORM (form, "", "_v2") {
        OK(hook("cuGetProcAddress", form)("cuMemcpy", &handle, 12000, NONE, NULL));
        CHECK(handle == hook("cuMemcpy", ""));
        OK(hook("cuStreamDestroy", form)(gpu_stream()));
        OK(hook("cuCtxCreate", "_v2")(&handle, 0, 0));
        OK(hook("cuCtxDestroy", form)(handle));
        OK(hook("cuDevicePrimaryCtxRetain", "")(&handle, 0));
        OK(hook("cuDevicePrimaryCtxRelease", form)(NULL));
        OK(hook("cuDevicePrimaryCtxReset", form)(NULL));
        gpu_start(0);
        gpu_add_one(host, 1, NULL);
        check_added(CUDA_SUCCESS);
    }
}

int main(void) {
    OK(hook("cuInit", "")(NULL));
    gpu_start(0);
    host = calloc(1, BYTES);
    device = gpu_allocate(BYTES);
    stream = gpu_stream();
    add_one = gpu_kernel("add_one");
    OK(umshim_set("prefetch", "never"));
    copy_lines();
    copy_shapes();
    copy_batches();
    fill_memory();
    pass_values();
    OK(umshim_set("prefetch", "first"));
    launch_kernels();
    run_graphs();
    nest_graphs();
    wait_for_work();
    give_hints();
    register_memory();
    take_device_memory();
    change_contexts();
    return 0;
}
