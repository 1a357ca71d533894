/* Automatic prefetch. The stand-in records each one; on hardware the shim's counters are checked.
 */
#include "tests/harness/whereabouts.h"

#define BYTES (2 * MIB)
#define WORDS (BYTES / sizeof(unsigned))

static size_t prefetches_seen;

/* The next prefetch was of exactly this. */
static void check_prefetched(const void *start, size_t bytes) {
    CHECK(umshim_counter("prefetches") > (int64_t)prefetches_seen);
    if (expected_kind() == UMSHIM_KIND_MIGRATING) {
        CHECK_ON_GPU(start, bytes);
    } else if (STANDIN(prefetch)) {
        const StandinPrefetch *hint = STANDIN(prefetch)(prefetches_seen);
        CHECK(hint && hint->start == (uintptr_t)start && hint->bytes == bytes);
    }
    prefetches_seen++;
}

static void check_no_more(void) {
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(umshim_counter("prefetches"), prefetches_seen);
}

CASE(the_first_launch_prefetches_the_allocation, "managed entries") {
    gpu_start(0);
    unsigned *neighbour = counting(BYTES, 0);
    unsigned *words = counting(BYTES, 0);
    gpu_add_one(words + 1000, 10, NULL);
    check_prefetched(words, BYTES);
    gpu_add_one(words, WORDS, NULL);
    check_no_more();
    free(words);
    words = counting(BYTES, 0);
    gpu_add_one(words, WORDS, NULL);
    check_prefetched(words, BYTES);
    check_no_more();
    free(neighbour);
}

CASE(every_form_of_launch_is_read, "moving entries") {
    gpu_start(0);
    void *library = NULL;
    CUfunction kernels[] = {gpu_kernel("add_one"), NULL};
    OK(api.cuLibraryLoadData(&library, KERNELS_PTX, NULL, NULL, 0, NULL, NULL, 0));
    OK(api.cuLibraryGetKernel(&kernels[1], library, "add_one"));
    for (size_t form = 0; form < 10; form++) {
        struct {
            unsigned *words;
            unsigned count;
        } packed = {counting(BYTES, 1), 32};
        void *separate[] = {&packed.words, &packed.count};
        void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                         &(size_t){12}, NULL};
        CUfunction kernel = kernels[form % 2];
        bool packs = form / 2 % 2;
        if (form < 4)
            OK(api.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, packs ? NULL : separate,
                                  packs ? extra : NULL));
        else if (form < 8)
            OK(api.cuLaunchKernelEx(&(CUlaunchConfig){{1, 1, 1}, {32, 1, 1}}, kernel,
                                    packs ? NULL : separate, packs ? extra : NULL));
        else
            OK(api.cuLaunchCooperativeKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, separate));
        check_prefetched(packed.words, BYTES);
        check_no_more();
        CHECK(counts_from(packed.words, 128, 2));
    }
}

CASE(pointers_inside_structs_are_found, "moving") {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    OK(gpu_launch(gpu_kernel("add_one_in"), 1, NULL, (void *[]){&(Bundle){7, words + 5 * MIB, 1}}));
    check_prefetched(words, 40 * MIB);
    check_no_more();
}

CASE(it_goes_to_the_launchs_stream_and_device,
     "standin managed STANDIN_DEVICES=2 TEST_ENTRY=per-thread") {
    unsigned *words[] = {counting(BYTES, 0), counting(BYTES, 0)};
    gpu_start(1);
    CUstream streams[] = {gpu_stream(), NULL};
    for (size_t i = 0; i < 2; i++) {
        gpu_add_one(words[i], 1, streams[i]);
        const StandinPrefetch *hint = STANDIN(prefetch)(i);
        CHECK(hint && hint->device == 1 && hint->version == 2);
        CHECK(hint->stream == (i ? CU_STREAM_PER_THREAD : streams[0]));
    }
}

CASE(always_and_never, "managed UMSHIM_PREFETCH=always") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    for (int i = 0; i < 3; i++) {
        OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&words, &words, &words}));
        check_prefetched(words, BYTES);
    }
    CHECK_EQUAL(umshim_set("prefetch", "never"), UMSHIM_OK);
    gpu_add_one(counting(BYTES, 0), 1, NULL);
    check_no_more();
}

CASE(never_more_than_the_gpu_holds, "standin managed STANDIN_GPU_MIB=100 UMSHIM_LIMIT=none") {
    gpu_start(0);
    unsigned *arrays[] = {counting(60 * MIB, 0), counting(120 * MIB, 0), counting(60 * MIB, 0)};
    for (int i = 0; i < 2; i++)
        OK(gpu_launch(gpu_kernel("ignore"), 1, NULL,
                      (void *[]){&arrays[0], &arrays[1], &arrays[2]}));
    check_prefetched(arrays[0], 60 * MIB);
    CHECK(umshim_counter("prefetched_bytes") <= (int64_t)(100 * MIB));
    CHECK_ON_GPU(arrays[0], 60 * MIB);

    /* What was left out is tried again. */
    free(arrays[0]);
    free(arrays[1]);
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&arrays[2], &arrays[2], &arrays[2]}));
    CHECK_ON_GPU(arrays[2], 60 * MIB);
}

CASE(a_graph_prefetches_when_it_is_launched, "moving entries") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    unsigned *words = counting(BYTES, 0);
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu_add_one(words, WORDS, stream);
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    check_no_more();
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuGraphLaunch(executable, stream));
    check_prefetched(words, BYTES);
    check_no_more();

    CUgraphNode node = NULL;
    words = counting(BYTES, 0);
    OK(api.cuGraphGetNodes(graph, &node, &(size_t){1}));
    OK(api.cuGraphExecKernelNodeSetParams(
        executable, node,
        &(CUDA_KERNEL_NODE_PARAMS){gpu_kernel("add_one"),
                                   {1, 1, 1},
                                   {1, 1, 1},
                                   .parameters = (void *[]){&words, &(unsigned){1}}}));
    OK(api.cuGraphLaunch(executable, stream));
    check_prefetched(words, BYTES);
    check_no_more();
}

CASE(the_programs_own_hints_win, "managed entries UMSHIM_PREFETCH=always") {
    gpu_start(0);
    unsigned *prefetched = counting(BYTES, 0);
    unsigned *advised = counting(BYTES, 0);
    OK(api.cuMemPrefetchAsync(prefetched + 100, 4096, CU_DEVICE_CPU, NULL));
    OK(api.cuMemAdvise(advised, BYTES, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    check_kernel_reaches(prefetched, BYTES);
    check_kernel_reaches(advised, BYTES);
    check_no_more();
}

CASE(a_failed_hint_is_not_the_programs_error, "standin managed STANDIN_FAIL_NAME=cuMemPrefetch") {
    gpu_start(0);
    check_kernel_reaches(counting(BYTES, 0), BYTES);
    CHECK_EQUAL(STANDIN(count)("cuMemPrefetchAsync_v2"), 1);
    check_no_more();
}

CASE(layouts_are_cached_until_their_module_goes, "standin moving") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    gpu_add_one(words, 1, NULL);
    check_prefetched(words, BYTES);
    size_t queries = STANDIN(count)("cuFuncGetParamInfo");
    gpu_add_one(words, 1, NULL);
    check_no_more();
    CHECK_EQUAL(STANDIN(count)("cuFuncGetParamInfo"), queries);

    OK(api.cuModuleUnload(gpu_module));
    OK(api.cuModuleLoadData(&gpu_module, KERNELS_PTX));
    CUfunction same_handle = gpu_kernel("add_one_in"); /* The stand-in reuses add_one's. */
    words = counting(BYTES, 0);
    OK(gpu_launch(same_handle, 1, NULL, (void *[]){&(Bundle){0, words, 1}}));
    check_prefetched(words, BYTES);
}

CASE(before_12_4_launches_work_without_it, "standin managed driver=12020") {
    gpu_start(0);
    check_kernel_reaches(counting(BYTES, 0), BYTES);
    check_no_more();
}

CASE(the_first_version_of_the_call_serves_old_drivers, "standin managed driver=11020") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    CHECK_EQUAL(umshim_prefetch(words, BYTES, 0, NULL), UMSHIM_OK);
    check_prefetched(words, BYTES);
    CHECK(STANDIN(prefetch)(0)->version == 1 && STANDIN(prefetch)(0)->device == 0);
}

CASE(host_memory_gets_no_hints, "host entries") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    /* These would fail without the shim's help. */
    OK(api.cuMemPrefetchAsync(words + 100, 4096, 0, NULL));
    OK(api.cuMemAdvise(words, BYTES, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, 0));
    check_kernel_reaches(words, BYTES);
    check_no_more();
}
