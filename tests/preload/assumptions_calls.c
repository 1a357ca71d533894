/* What the shim assumes of copies, advice, prefetches and discards of managed memory. */
#include "tests/preload/assumptions.h"

enum { PLAIN, ASYNC, ROWS, FORMS };

static void copy_as_host(int form, void *device, void *host, bool up) {
    CUmemcpy2DSide near = {.type = CU_MEMORYTYPE_HOST, .host = host, .pitch = 4 * KIB};
    CUmemcpy2DSide far = {
        .type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device, .pitch = 4 * KIB};
    if (form == PLAIN)
        OK(up ? api.cuMemcpyHtoD(device, host, BYTES) : api.cuMemcpyDtoH(host, device, BYTES));
    else if (form == ASYNC)
        OK(up ? api.cuMemcpyHtoDAsync(device, host, BYTES, stream)
              : api.cuMemcpyDtoHAsync(host, device, BYTES, stream));
    else
        OK(api.cuMemcpy2D(
            &(CUDA_MEMCPY2D){up ? near : far, up ? far : near, 4 * KIB, BYTES / (4 * KIB)}));
    OK(api.cuCtxSynchronize());
}

CASE(a_copy_may_name_it_as_the_hosts_wherever_it_is, "managed") {
    set_up();
    void *device = gpu_allocate(BYTES);
    for (int form = 0; form < FORMS; form++) {
        unsigned *untouched = allocate(BYTES);
        fill(words, BYTES, 10 * (unsigned)form);
        send(words + BLOCK_WORDS, BLOCK);
        copy_as_host(form, device, words, true);
        run_kernel_on(device, BYTES);
        send(words, BLOCK);
        copy_as_host(form, device, words, false);
        copy_as_host(form, device, untouched, false);
        CHECK(counts_from(words, BYTES, 10 * (unsigned)form + 1));
        CHECK(counts_from(untouched, BYTES, 10 * (unsigned)form + 1));
    }
}

CASE(a_copy_that_names_it_as_the_hosts_leaves_it_there, "managed") {
    set_up();
    void *device = gpu_allocate(BYTES);
    for (int form = 0; form < FORMS; form++) {
        copy_as_host(form, device, words, true);
        CHECK_PRESENT(words, BYTES);
        run_kernel_on(device, BYTES);
        copy_as_host(form, device, words, false);
        CHECK_PRESENT(words, BYTES);
        CHECK(counts_from(words, BYTES, (unsigned)form + 1));
    }
}

CASE(a_batch_that_hints_at_the_host_leaves_it_there, "managed") {
    set_up();
    if (!api.cuMemcpyBatchAsync)
        skip("needs CUDA 13.0");
    CUmemcpyAttributes hinted = {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, {CU_MEM_LOCATION_TYPE_HOST}};
    OK(api.cuMemcpyBatchAsync(&(void *){gpu_allocate(BYTES)}, &(const void *){words},
                              &(size_t){BYTES}, 1, &hinted, &(size_t){0}, 1, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK_PRESENT(words, BYTES);
}

CASE(a_copy_that_names_both_sides_as_the_hosts_leaves_it_there, "managed") {
    set_up();
    unsigned *second = words + BLOCK_WORDS;
    OK(api.cuMemcpy3DAsync(
        &(CUDA_MEMCPY3D){{.type = CU_MEMORYTYPE_HOST, .host = words, .pitch = BLOCK, .height = 1},
                         {.type = CU_MEMORYTYPE_HOST, .host = second, .pitch = BLOCK, .height = 1},
                         BLOCK,
                         1,
                         1},
        stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK_PRESENT(words, BYTES);
    CHECK(counts_from(second, BLOCK, 0));
}

CASE(a_copy_that_names_it_as_the_hosts_can_be_captured, "managed") {
    set_up();
    void *device = gpu_allocate(BYTES);
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(api.cuMemcpyHtoDAsync(device, words, BYTES, stream));
    gpu_add_one(device, BYTES / sizeof *words, stream);
    OK(api.cuMemcpyDtoHAsync(words, device, BYTES, stream));
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    fill(words, BYTES, 50);
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, BYTES, 51));
}

CASE(its_owner_may_be_on_another_gpu, "managed STANDIN_DEVICES=2") {
    int devices = 0;
    gpu_start(0);
    OK(api.cuDeviceGetCount(&devices));
    if (devices < 2)
        skip("needs two GPUs");
    set_up_with_owner_on(1);
    void *device = gpu_allocate(BYTES);
    OK(api.cuMemcpy(device, words, BYTES));
    run_kernel_on(device, BYTES);
    OK(api.cuMemcpy(words, device, BYTES));
    run_kernel_on(words, BYTES);
    CHECK(counts_from(words, BYTES, 2));
}

static void keep_home(const void *start) {
    OK(api.cuMemAdvise(start, BYTES, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    OK(api.cuMemAdvise(start, BYTES, CU_MEM_ADVISE_SET_ACCESSED_BY, 0));
}

static void unset_advice(void) {
    OK(api.cuMemAdvise(words, BYTES, CU_MEM_ADVISE_UNSET_READ_MOSTLY, CU_DEVICE_CPU));
    OK(api.cuMemAdvise(words, BYTES, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    OK(api.cuMemAdvise(words, BYTES, CU_MEM_ADVISE_UNSET_ACCESSED_BY, 0));
}

CASE(a_kernel_leaves_advised_pages_on_the_host, "managed") {
    set_up();
    keep_home(words);
    for (int launch = 0; launch < 20; launch++)
        run_kernel_on(words, BYTES);
    CHECK_PRESENT(words, BYTES);
    CHECK(counts_from(words, BYTES, 20));
}

static void queue_round_trip(void *device) {
    OK(api.cuMemcpyAsync(device, words, BYTES, stream));
    gpu_add_one(device, BYTES / sizeof *words, stream);
    OK(api.cuMemcpyAsync(words, device, BYTES, stream));
}

CASE(a_generic_copy_leaves_advised_pages_on_the_host, "managed") {
    set_up();
    keep_home(words);
    queue_round_trip(gpu_allocate(BYTES));
    OK(api.cuStreamSynchronize(stream));
    CHECK_PRESENT(words, BYTES);
    CHECK(counts_from(words, BYTES, 1));
}

CASE(a_generic_copy_of_advised_pages_returns_while_its_stream_is_busy, "managed") {
    set_up();
    keep_home(words);
    void *device = gpu_allocate(BYTES);
    Gate gate = spin();
    queue_round_trip(device);
    fill(words, BYTES, 50); /* A copy that was staged would miss this. */
    stop_spinning(gate);
    CHECK(counts_from(words, BYTES, 51));
}

CASE(a_running_kernel_sees_the_cpus_write_to_advised_pages, "managed") {
    set_up();
    keep_home(words);
    OK(gpu_launch(gpu_kernel("wait_for"), 1, stream, (void *[]){&words}));
    let_it_spin();
    CHECK_PRESENT(words, BYTES);
    stop_spinning(words);
}

CASE(a_prefetch_overrides_advice, "managed") {
    set_up();
    keep_home(words);
    send(words, BYTES);
    CHECK_ABSENT(words, BYTES);
    run_kernel_on(words, BYTES);
    CHECK(counts_from(words, BYTES, 1));
}

CASE(advice_can_be_unset_even_if_it_was_never_set, "managed") {
    set_up();
    unset_advice();
    keep_home(words);
    unset_advice();
    run_kernel_on(words, BYTES);
    CHECK_ABSENT(words, BYTES);
}

CASE(advice_ends_with_the_drivers_allocation, "managed") {
    set_up();
    void *first = allocate(BYTES + BLOCK);
    keep_home(whole_blocks(first));
    release(first);
    unsigned *second = whole_blocks(allocate(BYTES + BLOCK));
    fill(second, BYTES, 0);
    run_kernel_on(second, BYTES);
    CHECK_ABSENT(second, BYTES);
}

static void give_hints(CUstream on) {
    keep_home(words);
    OK(api.cuMemPrefetchAsync(words, BLOCK, 0, on));
}

static void check_hints_held(void) {
    CHECK_ABSENT(words, BLOCK);
    run_kernel_on(words + BLOCK_WORDS, BYTES - BLOCK);
    CHECK_PRESENT(words + BLOCK_WORDS, BYTES - BLOCK);
}

/* The other cases give theirs from the kernels' context, which does not own the memory. */
CASE(hints_from_the_owners_context_hold_in_another, "managed") {
    set_up();
    OK(api.cuCtxSetCurrent(owner));
    give_hints(owners_stream);
    OK(api.cuStreamSynchronize(owners_stream));
    OK(api.cuCtxSetCurrent(gpu_context));
    check_hints_held();
}

CASE(hints_do_not_wait_for_a_running_kernel, "managed") {
    set_up();
    Gate gate = spin();
    unset_advice();
    give_hints(stream);
    stop_spinning(gate);
    check_hints_held();
}

CASE(hints_work_in_relaxed_mode_while_another_stream_captures, "managed") {
    set_up();
    CUstream capturing = gpu_stream();
    CUgraph graph = NULL;
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    OK(api.cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(DRIVER(cuThreadExchangeStreamCaptureMode, int *)(&mode));
    unset_advice();
    give_hints(stream);
    OK(DRIVER(cuThreadExchangeStreamCaptureMode, int *)(&mode));
    OK(api.cuStreamEndCapture(capturing, &graph));
    OK(api.cuStreamSynchronize(stream));
    check_hints_held();
}

static void discard(void *start, size_t bytes) {
    CUresult (*call)(void **, size_t *, size_t, uint64_t, CUstream) =
        gpu_unhooked("cuMemDiscardBatchAsync");
    if (!call)
        skip("the driver has no cuMemDiscardBatchAsync");
    OK(api.cuCtxSetCurrent(owner));
    OK(call(&start, &bytes, 1, 0, owners_stream));
    OK(api.cuStreamSynchronize(owners_stream));
    OK(api.cuCtxSetCurrent(gpu_context));
}

CASE(a_discard_completes_beside_a_running_kernel, "managed") {
    set_up();
    discard(allocate(BYTES), BYTES); /* Any skip comes before the kernel. */
    send(words, BYTES);
    Gate gate = spin();
    discard(words, BYTES);
    stop_spinning(gate);
}

CASE(a_discard_spares_its_neighbours, "managed") {
    set_up();
    run_kernel_on(words, BYTES);
    discard(words + BLOCK_WORDS, BLOCK);
    CHECK(counts_from(words, BLOCK, 1));
    CHECK(counts_from(words + 2 * BLOCK_WORDS, BLOCK, 2 * BLOCK_WORDS + 1));
}

CASE(the_cpus_writes_after_a_discard_are_kept, "managed") {
    set_up();
    unsigned *part = words + BLOCK_WORDS + 100;
    send(words, BYTES);
    discard(words, BYTES);
    fill(words, BLOCK, 5);
    fill(part, 40, 9);
    run_kernel_on(words, BYTES);
    CHECK(counts_from(words, BLOCK, 6) && counts_from(part, 40, 10));
}

CASE(the_gpus_writes_after_a_discard_are_kept, "managed") {
    set_up();
    /* Unlike add_one, chase stores a word without reading it. */
    struct {
        Node node;
        uint64_t value;
    } *list = allocate(sizeof *list);
    *list = (__typeof__(*list)){{NULL, &list->value}, 77};
    uint64_t *part = (uint64_t *)(void *)(words + BLOCK_WORDS + 100);
    void *device = gpu_allocate(BYTES);
    copy_as_host(PLAIN, device, words, true);
    run_kernel_on(words, BYTES);
    discard(words, BYTES);
    OK(api.cuMemcpyAsync(words, device, BLOCK, stream));
    OK(gpu_launch(gpu_kernel("chase"), 1, stream, (void *[]){&list, &part}));
    OK(api.cuStreamSynchronize(stream));
    part[1] = 78;
    send(words, BYTES);
    CHECK(counts_from(words, BLOCK, 0) && part[0] == 77 && part[1] == 78);
}
