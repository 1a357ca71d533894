/* Memory that is only ever copied, and where that leaves it. */
#include "tests/harness/whereabouts.h"

#include <sys/wait.h>
#include <unistd.h>

#define BYTES (40 * MIB)
#define MOST_ROUNDS 100

static void *device;

static unsigned *start(void) {
    gpu_start(0);
    device = gpu_allocate(BYTES);
    return counting(BYTES, 0);
}

/* Adds one to each word, as a region with a copy clause does. */
static void round_trip(unsigned *words, size_t bytes) {
    OK(api.cuMemcpyHtoD(device, words, bytes));
    gpu_add_one(device, bytes / sizeof *words, NULL);
    OK(api.cuMemcpyDtoH(words, device, bytes));
}

/* Returns the rounds that it took. */
static unsigned copy_until_sent(unsigned *words) {
    unsigned rounds = 0;
    for (int64_t before = umshim_counter("prefetches"); umshim_counter("prefetches") == before;
         rounds++) {
        CHECK(rounds < MOST_ROUNDS);
        round_trip(words, BYTES);
    }
    CHECK_ON_GPU(words, BYTES);
    return rounds;
}

static void check_stays_home(unsigned *words) {
    for (int round = 0; round < 10; round++)
        round_trip(words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    CHECK(counts_from(words, BYTES, 10));
}

CASE(repeated_copies_leave_the_link, "sanitized moving entries") {
    unsigned *words = start();
    unsigned rounds = copy_until_sent(words);
    CHECK(rounds > 1);
    size_t before = bytes_moved();
    int64_t copied = umshim_counter("copied_bytes");
    round_trip(words, BYTES);
    CHECK_EQUAL(umshim_counter("copied_bytes") - copied, 2 * BYTES);
    OK(api.cuMemcpy(device, words, BYTES));
    CHECK_EQUAL(bytes_moved(), before);
    CHECK(counts_from(words, BYTES, rounds + 1));
    fill(words, BYTES, 7);
    round_trip(words, BYTES);
    CHECK(counts_from(words, BYTES, 8));
}

CASE(host_work_between_copies_costs_few_moves, "moving") {
    unsigned *words = start();
    unsigned rounds = 60;
    for (unsigned round = 0; round < rounds; round++) {
        round_trip(words, BYTES);
        CHECK(counts_from(words, BYTES, round + 1));
    }
    CHECK((size_t)umshim_counter("prefetched_bytes") < 2 * BYTES);
    CHECK(expected_kind() != UMSHIM_KIND_MANAGED || !umshim_counter("prefetches"));
}

CASE(what_the_program_has_registered_stays_home, "moving") {
    unsigned *words = start();
    OK(api.cuMemHostRegister(words, BYTES, 0));
    check_stays_home(words);
}

CASE(so_does_what_it_has_advised, "moving") {
    unsigned *words = start();
    OK(umshim_advise(words, BYTES, UMSHIM_SET_PREFERRED_LOCATION, UMSHIM_HOST));
    check_stays_home(words);
}

CASE(and_everything_if_prefetch_is_off, "moving UMSHIM_PREFETCH=never") {
    check_stays_home(start());
}

CASE(and_what_lacks_room, "migrating UMSHIM_LIMIT=4M") {
    check_stays_home(start());
}

CASE(copies_between_host_arrays_send_nothing, "moving") {
    unsigned *words = start();
    unsigned *other = counting(BYTES, 9);
    for (int round = 0; round < 20; round++)
        OK(api.cuMemcpy(other, words, BYTES));
    CHECK_EQUAL(umshim_counter("prefetches"), 0);
    CHECK(counts_from(other, BYTES, 0));
}

CASE(a_kernel_that_waits_for_the_host_does_not_stop_it, "migrating") {
    unsigned *words = start();
    unsigned rounds = copy_until_sent(words);
    Gate gate = gate_close(gpu_stream());
    CHECK(counts_from(words, 4 * MIB, rounds));
    gate_open(gate);
}

CASE(a_small_upload_from_both_places_does_not_wait, "standin moving") {
    unsigned *words = start();
    unsigned rounds = copy_until_sent(words);
    size_t bytes = 4 * MIB - 4 * KIB;
    size_t first = (BYTES - bytes) / sizeof *words;
    CUstream stream = gpu_stream();
    CHECK(counts_from(words + first, bytes, rounds + (unsigned)first));
    Gate gate = gate_close(stream);
    OK(api.cuMemcpyHtoDAsync(device, words + first, bytes, stream));
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    OK(api.cuMemcpyDtoH(words, device, bytes));
    CHECK(counts_from(words, bytes, rounds + (unsigned)first));
}

CASE(ranks_leave_each_other_room,
     "standin moving STANDIN_GPU_MIB=1024 OMPI_COMM_WORLD_LOCAL_SIZE=8") {
    unsigned *words = start();
    for (int round = 0; round < 20; round++)
        round_trip(words, BYTES);
    CHECK(umshim_counter("prefetches") > 0);
    CHECK(bytes_on_gpu(words, BYTES) <= 32 * MIB);
}

CASE(a_kernel_may_name_it_too, "migrating") {
    unsigned *words = start();
    unsigned rounds = copy_until_sent(words);
    gpu_add_one(words, BYTES / sizeof *words, gpu_stream());
    CHECK(counts_from(words, BYTES, rounds + 1));
}

CASE(sending_does_not_wait_for_kernels, "migrating") {
    unsigned *words = start();
    CUstream stream = NULL;
    OK(api.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    Gate gate = gate_close(gpu_stream());
    for (int round = 0; round < 20; round++)
        OK(api.cuMemcpyHtoDAsync(device, words, BYTES, stream));
    CHECK_EQUAL(umshim_counter("prefetches"), 0);
    gate_open(gate);
}

static unsigned in_static_data[MIB];

CASE(a_static_array_is_registered_once_it_is_copied_often, "bare") {
    free(start());
    size_t bytes = sizeof in_static_data;
    fill(in_static_data, bytes, 0);
    for (unsigned round = 0; round < 4; round++) {
        CHECK_EQUAL(driver_knows(in_static_data),
                    round >= 2 && expected_kind() != UMSHIM_KIND_NONE);
        round_trip(in_static_data, bytes);
    }
    OK(api.cuMemcpyHtoDAsync(device, in_static_data, bytes, NULL));
    fill(in_static_data, bytes, 0);
    OK(api.cuMemcpyDtoHAsync(in_static_data, device, bytes, NULL));
    CHECK(counts_from(in_static_data, bytes, 4));
    unsigned flags = 0;
    CHECK_EQUAL(api.cuMemHostGetFlags(&flags, in_static_data), CUDA_ERROR_INVALID_VALUE);

    int status = -1;
    pid_t child = fork();
    if (!child)
        _exit(!counts_from(in_static_data, bytes, 4));
    CHECK(waitpid(child, &status, 0) == child && !status);
    OK(api.cuMemHostRegister(in_static_data, bytes, 0));
    OK(api.cuMemHostUnregister(in_static_data));
}
