/* Copies keep the meaning that they have for pageable memory. "bare" shows that it is the same. */
#include "tests/harness/cases.h"

#define ROW 4096

typedef CUresult Copy(void *to, const void *from, size_t bytes, CUstream stream, bool upload);

static CUresult directed(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    return (upload ? api.cuMemcpyHtoDAsync : api.cuMemcpyDtoHAsync)(to, from, bytes, stream);
}

static CUresult generic(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    (void)upload;
    return api.cuMemcpyAsync(to, from, bytes, stream);
}

static CUmemcpy2DSide flat_side(const void *start, bool host, size_t pitch) {
    return (CUmemcpy2DSide){.type = host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                            .host = (void *)(uintptr_t)start,
                            .device = (CUdeviceptr)start,
                            .pitch = pitch};
}

static CUresult flat(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    return api.cuMemcpy2DAsync(&(CUDA_MEMCPY2D){flat_side(from, upload, ROW),
                                                flat_side(to, !upload, ROW), ROW, bytes / ROW},
                               stream);
}

static CUmemcpy3DSide deep_side(const void *start, bool host) {
    return (CUmemcpy3DSide){.type = host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                            .host = (void *)(uintptr_t)start,
                            .device = (CUdeviceptr)start,
                            .pitch = ROW,
                            .height = 4};
}

static CUresult deep(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    return api.cuMemcpy3DAsync(
        &(CUDA_MEMCPY3D){deep_side(from, upload), deep_side(to, !upload), ROW, 4, bytes / ROW / 4},
        stream);
}

static CUresult batch(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    (void)upload;
    size_t half = bytes / 2;
    return api.cuMemcpyBatchAsync(
        (void *[]){to, (char *)to + half}, (const void *[]){from, (const char *)from + half},
        (size_t[]){half, half}, 2, &(CUmemcpyAttributes){CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
        (size_t[]){0}, 1, stream);
}

static CUresult deep_batch(void *to, const void *from, size_t bytes, CUstream stream, bool upload) {
    (void)upload;
    CUDA_MEMCPY3D_BATCH_OP copy = {{CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)from},
                                   {CU_MEMCPY_OPERAND_TYPE_POINTER, (CUdeviceptr)to},
                                   ROW,
                                   4,
                                   bytes / ROW / 4,
                                   CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return api.cuMemcpy3DBatchAsync(1, &copy, 0, stream);
}

static void check_async_round_trip(Copy *copy, CUstream stream) {
    for (size_t bytes = 64 * KIB; bytes <= 64 * MIB; bytes *= 32) {
        void *device = gpu_allocate(bytes);
        unsigned *source = counting(bytes, 1);
        unsigned *destination = counting(bytes, 99);
        OK(copy(device, source, bytes, stream, true));
        source[bytes / sizeof *source - 1] = 0;
        memset(source, 0, bytes);
        gpu_add_one(device, bytes / sizeof *source, stream);
        OK(copy(destination, device, bytes, stream, false));
        CHECK(counts_from(destination, bytes, 2));
        free(source);
        free(destination);
        OK(api.cuMemFree(device));
    }
}

static void check_on_both_streams(Copy *copy) {
    gpu_start(0);
    check_async_round_trip(copy, NULL);
    check_async_round_trip(copy, gpu_stream());
}

CASE(async_copies_in_one_dimension, "entries bare") {
    check_on_both_streams(directed);
}

CASE(async_generic_copies, "entries bare") {
    check_on_both_streams(generic);
}

CASE(async_copies_in_two_dimensions, "entries bare") {
    check_on_both_streams(flat);
}

CASE(async_copies_in_three_dimensions, "entries bare") {
    check_on_both_streams(deep);
}

CASE(async_batches, "entries") {
    gpu_start(0);
    if (!api.cuMemcpyBatchAsync)
        skip("needs CUDA 13");
    check_async_round_trip(batch, gpu_stream());
    check_async_round_trip(deep_batch, gpu_stream());
}

CASE(plain_copies_are_complete_on_return, "entries bare") {
    gpu_start(0);
    void *device = gpu_allocate(8 * MIB);
    unsigned *source = counting(8 * MIB, 1);
    unsigned *destination = counting(8 * MIB, 99);
    OK(api.cuMemcpyHtoD(device, source, 8 * MIB));
    fill(source, 8 * MIB, 5);
    OK(api.cuMemcpyDtoH(destination, device, 8 * MIB));
    CHECK(counts_from(destination, 8 * MIB, 1));
    OK(api.cuMemcpy(destination, source, 8 * MIB));
    CHECK(counts_from(destination, 8 * MIB, 5));
    OK(api.cuMemcpy2D(&(CUDA_MEMCPY2D){flat_side(device, false, ROW), flat_side(source, true, ROW),
                                       ROW, 8 * MIB / ROW}));
    CHECK(counts_from(source, 8 * MIB, 1));
    OK(api.cuMemcpy3D(&(CUDA_MEMCPY3D){deep_side(device, false), deep_side(destination, true), ROW,
                                       4, 2 * MIB / ROW}));
    CHECK(counts_from(destination, 8 * MIB, 1));
    free(source);
    free(destination);
}

CASE(plain_fills_are_complete_on_return, "entries") {
    gpu_start(0);
    unsigned *words = counting(32 * MIB, 1);
    OK(api.cuMemsetD8(words, 7, 32 * MIB));
    CHECK_EQUAL(words[8 * MIB - 1], 0x07070707);
    free(words);
}

CASE(a_small_upload_does_not_wait_for_earlier_work, "entries bare") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    char *device = gpu_allocate(MIB + 4 * KIB);
    unsigned *words = counting(MIB, 1);
    Gate gate = gate_close(stream);
    OK(api.cuMemcpyHtoDAsync(device, words, MIB, stream));
    OK(api.cuMemcpyHtoDAsync(device + MIB, words, 4 * KIB, stream));
    memset(words, 0, MIB);
    gate_open(gate);
    OK(api.cuMemcpyDtoHAsync(words, device, MIB, stream));
    CHECK(counts_from(words, MIB, 1));
    free(words);
}

CASE(an_upload_sees_what_an_earlier_kernel_writes, "") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(64 * KIB);
    unsigned *words = counting(64 * KIB, 1);
    gpu_add_one(words, 16 * KIB, stream);
    OK(api.cuMemcpyHtoDAsync(device, words, 64 * KIB, stream));
    OK(api.cuMemcpyDtoHAsync(words, device, 64 * KIB, stream));
    CHECK(counts_from(words, 64 * KIB, 2));
    free(words);
}

CASE(a_buffer_that_the_program_registered_keeps_its_overlap, "entries bare") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    void *device = gpu_allocate(8 * MIB);
    unsigned *source = counting(8 * MIB, 1);
    unsigned *destination = counting(8 * MIB, 99);
    OK(api.cuMemHostRegister(source, 8 * MIB, 0));
    OK(api.cuMemHostRegister(destination, 8 * MIB, 0));
    Gate gate = gate_close(stream);
    OK(api.cuMemcpyHtoDAsync(device, source, 8 * MIB, stream));
    OK(api.cuMemcpyDtoHAsync(destination, device, 8 * MIB, stream));
    CHECK(counts_from(destination, 8 * MIB, 99));
    gate_open(gate);
    OK(api.cuMemHostUnregister(destination)); /* This waits. */
    CHECK(counts_from(destination, 8 * MIB, 1));
}

CASE(nothing_waits_during_capture, "entries bare") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    void *device = gpu_allocate(64 * KIB);
    unsigned *words = counting(64 * KIB, 1);
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(api.cuMemcpyHtoDAsync(device, words, 64 * KIB, stream));
    gpu_add_one(device, 16 * KIB, stream);
    OK(api.cuMemcpyDtoHAsync(words, device, 64 * KIB, stream));
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    fill(words, 64 * KIB, 10);
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, 64 * KIB, 11));
    free(words);
}

CASE(a_copy_beside_a_capture_does_not_ruin_it, "") {
    gpu_start(0);
    CUstream captured = gpu_stream();
    CUstream other = gpu_stream();
    CUgraph graph = NULL;
    void *device = gpu_allocate(8 * MIB);
    unsigned *words = counting(8 * MIB, 1);
    OK(api.cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(api.cuMemcpyHtoDAsync(device, words, 8 * MIB, other));
    memset(words, 0, 8 * MIB);
    OK(api.cuMemcpyDtoHAsync(words, device, 8 * MIB, other));
    CHECK(counts_from(words, 8 * MIB, 1));
    OK(api.cuStreamEndCapture(captured, &graph));
    free(words);
}

/* Two arrays as the two rows of one copy. */
CASE(a_copy_may_span_two_blocks, "") {
    gpu_start(0);
    char *low = (char *)counting(40 * MIB, 1);
    char *high = (char *)counting(40 * MIB, 1);
    char *first = low < high ? low : high;
    size_t pitch = (size_t)(low < high ? high - low : low - high);
    void *device = gpu_allocate(2 * MIB);
    OK(api.cuMemcpy2D(
        &(CUDA_MEMCPY2D){flat_side(first, true, pitch), flat_side(device, false, MIB), MIB, 2}));
    gpu_add_one(device, 2 * MIB / sizeof(unsigned), NULL);
    OK(api.cuMemcpy2DAsync(
        &(CUDA_MEMCPY2D){flat_side(device, false, MIB), flat_side(first, true, pitch), MIB, 2},
        NULL));
    CHECK(counts_from(low, MIB, 2) && counts_from(high, MIB, 2));
    free(low);
    free(high);
}
