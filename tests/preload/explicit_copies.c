/* Programs that make their own copies must gain from managed memory, or lose nothing by it. */
#include "tests/harness/whereabouts.h"

#define AUTO "managed native UMSHIM_MEMORY=auto "
#define BYTES (8 * MIB)
#define ROW (64 * KIB)
#define ROUNDS 12

static unsigned *device;
static CUstream stream;

static void start(void) {
    gpu_start(0);
    device = gpu_allocate(BYTES);
    stream = gpu_stream();
}

typedef void Copy(void *to, void *from, size_t bytes);

static void named(void *to, void *from, size_t bytes) {
    OK(to == device ? api.cuMemcpyHtoD(to, from, bytes) : api.cuMemcpyDtoH(to, from, bytes));
}

static void unnamed(void *to, void *from, size_t bytes) {
    OK(api.cuMemcpy(to, from, bytes));
}

static void unnamed_in_bits(void *to, void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += ROW)
        OK(api.cuMemcpyAsync((char *)to + at, (char *)from + at, ROW, stream));
}

static void sheet(void *to, void *from, size_t bytes) {
    OK(api.cuMemcpy2DAsync(
        &(CUDA_MEMCPY2D){{.type = CU_MEMORYTYPE_UNIFIED, .device = (CUdeviceptr)from, .pitch = ROW},
                         {.type = CU_MEMORYTYPE_UNIFIED, .device = (CUdeviceptr)to, .pitch = ROW},
                         ROW,
                         bytes / ROW},
        stream));
}

static void batch(void *to, void *from, size_t bytes) {
    OK(api.cuMemcpyBatchAsync(&to, &(const void *){from}, &bytes, 1,
                              &(CUmemcpyAttributes){CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
                              &(size_t){0}, 1, stream));
}

static void batch_of_boxes(void *to, void *from, size_t bytes) {
    CUDA_MEMCPY3D_BATCH_OP box = {{CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)from},
                                  {CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)to},
                                  ROW,
                                  2,
                                  bytes / ROW / 2,
                                  CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    OK(api.cuMemcpy3DBatchAsync(1, &box, 0, stream));
}

static void round_trip(Copy *copy, unsigned *words, size_t bytes) {
    copy(device, words, bytes);
    OK(api.cuCtxSynchronize());
    run_kernel_on(device, bytes);
    copy(words, device, bytes);
    OK(api.cuCtxSynchronize());
}

/* The bound is what each of these moves without the shim, where "bare" shows that it is exact. */
static void check_traffic(Copy *copy, unsigned *words, bool host_work) {
    size_t before = bytes_moved();
    fill(words, BYTES, 0);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        round_trip(copy, words, BYTES);
        /* As long as the work on the array takes. */
        for (int pass = 0; host_work && pass < 2; pass++)
            CHECK(counts_from(words, BYTES, round));
    }
    CHECK(counts_from(words, BYTES, ROUNDS));
    size_t moved = bytes_moved() - before;
    CHECK(expected_kind() ? moved <= 2 * BYTES * ROUNDS : moved == 2 * BYTES * ROUNDS);
}

static void check_each_form(bool registers, bool host_work) {
    Copy *const forms[] = {named, unnamed, unnamed_in_bits, sheet, batch, batch_of_boxes};
    start();
    unsigned *arrays[COUNT_OF(forms)];
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        arrays[i] = counting(BYTES, 0);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (registers)
            OK(api.cuMemHostRegister(arrays[i], BYTES, 0));
        check_traffic(forms[i], arrays[i], host_work);
    }
    CHECK_EQUAL(bytes_missed(), 0);
}

CASE(copies_move_no_more_than_alone, AUTO "standin bare") {
    check_each_form(false, true);
}

CASE(nor_do_those_with_no_host_work_between, AUTO "standin bare") {
    check_each_form(false, false);
}

CASE(nor_do_those_of_registered_arrays, AUTO "standin bare") {
    check_each_form(true, true);
}

CASE(a_copy_between_host_arrays_stays_off_the_link, "standin managed native entries") {
    start();
    unsigned *words = counting(BYTES, 3);
    unsigned *other = counting(BYTES, 0);
    static unsigned ordinary[BYTES / sizeof(unsigned)];
    OK(api.cuMemcpyAsync(other, words, BYTES, stream));
    OK(api.cuMemcpy(ordinary, other, BYTES));
    CHECK(counts_from(ordinary, BYTES, 3));
    sheet(words, ordinary + 1, BYTES - ROW);
    CHECK(counts_from(words, BYTES - ROW, 4));
    CHECK_EQUAL(bytes_moved(), 0);
}

CASE(a_copy_leaves_a_kernels_array_on_the_gpu, "managed native") {
    start();
    unsigned *words = counting_on_gpu(BYTES, 1);
    named(device, words, BYTES);
    named(words, device, BYTES);
    CHECK_ON_GPU(words, BYTES);
    CHECK(counts_from(words, BYTES, 1));
}

CASE(every_form_between_registered_arrays_is_complete_on_return, "bare") {
    Copy *const forms[] = {unnamed_in_bits, sheet};
    start();
    unsigned *words = counting(BYTES, 0);
    unsigned *other = counting(BYTES, 0);
    OK(api.cuMemHostRegister(words, BYTES, 0));
    OK(api.cuMemHostRegister(other, BYTES, 0));
    for (unsigned i = 0; i < COUNT_OF(forms); i++) {
        fill(words, BYTES, i + 1);
        forms[i](other, words, BYTES);
        CHECK(counts_from(other, BYTES, i + 1));
    }
}

CASE(a_wrong_device_pointer_is_refused, "bare") {
    start();
    unsigned *words = counting(BYTES, 0);
    OK(api.cuMemFree(device));
    CHECK_EQUAL(api.cuMemcpyHtoD(NULL, words, BYTES), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemcpyDtoH(words, device, BYTES), CUDA_ERROR_INVALID_VALUE);
    OK(api.cuMemHostRegister(words, BYTES, 0));
    CHECK_EQUAL(api.cuMemcpyHtoD(NULL, words, BYTES), CUDA_ERROR_INVALID_VALUE);
    CHECK(counts_from(words, BYTES, 0));
}

CASE(a_captured_copy_is_one_node_wherever_its_pages_are, "moving bare native") {
    CUgraph graph = NULL;
    size_t nodes = 0;
    start();
    unsigned *words = counting(BYTES, 0);
    if (expected_kind())
        OK(umshim_prefetch(words, BYTES / 2, 0, NULL));
    OK(api.cuCtxSynchronize());
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(api.cuMemcpyAsync(device, words, BYTES, stream));
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphGetNodes(graph, NULL, &nodes));
    CHECK_EQUAL(nodes, 1);
}

static void upload_in_order(const unsigned *words, int order) {
    OK(api.cuMemcpyBatchAsync(&(void *){device}, &(const void *){words}, &(size_t){ROW}, 1,
                              &(CUmemcpyAttributes){order}, &(size_t){0}, 1, stream));
}

CASE(a_batch_keeps_to_the_order_that_it_is_given, "bare") {
    start();
    unsigned *words = counting(BYTES, 1);
    Gate gate = gate_close(stream);
    upload_in_order(words, CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    OK(api.cuMemHostRegister(words, BYTES, 0));
    upload_in_order(words, CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL);
    fill(words, ROW, 9);
    OK(api.cuStreamSynchronize(stream));
    named(words, device, ROW);
    CHECK(counts_from(words, ROW, 1));
}

CASE(so_does_one_that_has_to_be_taken_apart, "standin bare") {
    static unsigned in_static_data[BYTES];
    start();
    for (int round = 0; round < 4; round++)
        named(device, in_static_data, MIB);
    CHECK_EQUAL(driver_knows(in_static_data), expected_kind() != UMSHIM_KIND_NONE);
    CHECK(!driver_knows(in_static_data + (MIB + ROW / 4) / sizeof(unsigned)));
    Gate gate = gate_close(stream);
    upload_in_order(in_static_data + (MIB - ROW / 2) / sizeof(unsigned),
                    CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
}

/* Two calls of malloc, and no tail calls. */
NOINLINE static unsigned *make_buffer(size_t bytes) {
    unsigned *words = malloc(bytes);
    fill(words, bytes, 0);
    return words;
}

NOINLINE static unsigned *make_array(size_t bytes) {
    unsigned *words = malloc(bytes);
    fill(words, bytes, 1);
    return words;
}

static void copy_a_first_buffer(size_t bytes) {
    start();
    unsigned *first = make_buffer(bytes);
    CHECK_OWNED(first);
    round_trip(unnamed, first, bytes);
    free(first);
}

CASE(what_is_only_copied_is_registered_from_then_on, AUTO) {
    copy_a_first_buffer(BYTES);
    for (int round = 0; round < 3; round++) {
        unsigned *buffer = make_buffer(BYTES);
        unsigned *array = make_array(BYTES);
        CHECK_KIND(buffer, UMSHIM_KIND_REGISTERED);
        CHECK_OWNED(array);
        round_trip(named, buffer, BYTES);
        run_kernel_on(array, BYTES);
        CHECK(counts_from(buffer, BYTES, 1) && counts_from(array, BYTES, 2));
        free(buffer);
        free(array);
    }
    CHECK_EQUAL(umshim_counter("fallbacks"), 0);
}

CASE(so_is_what_the_program_registers, AUTO) {
    start();
    OK(api.cuMemHostRegister(make_buffer(BYTES), BYTES, 0));
    CHECK_KIND(make_buffer(BYTES), UMSHIM_KIND_REGISTERED);
}

CASE(but_not_what_a_graph_copies, AUTO) {
    CUgraph graph = NULL;
    start();
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    unnamed_in_bits(device, make_buffer(ROW), ROW);
    OK(api.cuStreamEndCapture(stream, &graph));
    CHECK_OWNED(make_buffer(ROW));
}

CASE(a_small_table_says_nothing_of_large_arrays, AUTO) {
    copy_a_first_buffer(ROW);
    CHECK_OWNED(make_buffer(BYTES));
}

CASE(a_kind_that_is_named_is_kept_to, "managed") {
    copy_a_first_buffer(BYTES);
    CHECK_OWNED(make_buffer(BYTES));
}

CASE_SAYING(a_kernel_ends_the_guess, AUTO,
            "those before it were only copied; UMSHIM_MEMORY=managed") {
    copy_a_first_buffer(BYTES);
    check_kernel_reaches(make_buffer(BYTES), BYTES);
    unsigned *later = make_buffer(BYTES);
    CHECK_OWNED(later);
    round_trip(named, later, BYTES);
    CHECK_OWNED(make_buffer(BYTES));
}

CASE(the_hosts_twin_of_a_device_array_is_not_sent, "managed native") {
    start();
    unsigned *twin = counting(BYTES, 0);
    OK(gpu_launch(gpu_kernel("add_one_in"), 1, NULL,
                  (void *[]){&(Bundle){(uintptr_t)twin, device, 1}}));
    CHECK_AT_HOME(twin, BYTES);

    unsigned *array = counting(BYTES, 0);
    named(device, twin, BYTES);
    OK(gpu_launch(gpu_kernel("add_one_in"), 1, NULL,
                  (void *[]){&(Bundle){(uintptr_t)twin, array, 1}}));
    CHECK_ON_GPU(array, BYTES);
    CHECK_AT_HOME(twin, BYTES);
}

CASE(a_registered_array_comes_home_and_stays, "moving native") {
    start();
    unsigned *words = counting_on_gpu(BYTES, 0);
    OK(api.cuMemHostRegister(words, BYTES, CU_MEMHOST_DEVICEMAP));
    run_kernel_on(words, BYTES);
    round_trip(unnamed, words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    CHECK(counts_from(words, BYTES, 2));
}

CASE(its_copies_overlap, "bare STANDIN_STAGES_MANAGED=1") {
    start();
    unsigned *words = counting(BYTES, 5);
    OK(api.cuMemHostRegister(words, BYTES, 0));
    Gate gate = gate_close(stream);
    OK(api.cuMemcpyHtoDAsync(device, words, BYTES / 2, stream));
    OK(api.cuMemcpy2DAsync(
        &(CUDA_MEMCPY2D){
            {.type = CU_MEMORYTYPE_DEVICE, .device = (CUdeviceptr)device, .pitch = ROW},
            {.type = CU_MEMORYTYPE_HOST, .host = (char *)words + BYTES / 2, .pitch = ROW},
            ROW,
            BYTES / 2 / ROW},
        stream));
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from((char *)words + BYTES / 2, BYTES / 2, 5));
}
