/* What OpenACC regions hand to kernels goes to the GPU, and nothing else does. */
#include "tests/offload/offload.h"

#include <openacc.h>

#define COUNT 800000
#define BYTES (COUNT * sizeof(double))

typedef struct {
    int count;
    const double *from;
    char name[600];
    Part *parts;
} Problem;

CASE(a_pointer_with_no_clause, "moving") {
    gpu_load();
    double *values = ramp(COUNT);
#pragma acc parallel loop
    for (int i = 0; i < COUNT; i++)
        values[i] += 1;
    CHECK_ON_GPU(values, BYTES);
    check_ramp(values, COUNT, 1);
}

CASE(the_pointers_in_a_struct_and_in_its_table, "moving") {
    gpu_load();
    Problem problem = {COUNT, ramp(COUNT), .parts = large_table()};
    double *last = ramp(COUNT);
    problem.parts[200] = (Part){COUNT, last};
    for (int round = 0; round < 3; round++) {
#pragma acc parallel loop
        for (int i = 0; i < COUNT; i++)
            problem.parts[200].values[i] += problem.from[i] - i + 1;
    }
    CHECK_ON_GPU(problem.from, BYTES);
    CHECK_ON_GPU(last, BYTES);
    CHECK(bytes_missed() < MIB);
    check_ramp(last, COUNT, 3);
}

CASE(a_struct_that_is_copied_by_hand_moves_nothing, "migrating") {
    gpu_load();
    struct {
        double *on_device, *host_only;
    } arrays = {ramp(COUNT), ramp(COUNT)};
#pragma acc enter data copyin(arrays)
#pragma acc enter data copyin(arrays.on_device [0:COUNT])
#pragma acc parallel loop present(arrays)
    for (int i = 0; i < COUNT; i++)
        arrays.on_device[i] += 1;
#pragma acc exit data copyout(arrays.on_device [0:COUNT])
    CHECK_AT_HOME(arrays.host_only, BYTES);
    CHECK_EQUAL(umshim_counter("prefetches"), 0);
    check_ramp(arrays.on_device, COUNT, 1);
}

CASE(arrays_that_regions_copy_again_and_again, "moving") {
    gpu_load();
    double *values = ramp(COUNT);
    int rounds = 0;
    for (; rounds < 200 && !umshim_counter("prefetches"); rounds++) {
#pragma acc parallel loop copy(values [0:COUNT])
        for (int i = 0; i < COUNT; i++)
            values[i] += 1;
    }
    CHECK(bytes_on_gpu(values, BYTES) >= BYTES - 4 * MIB);
    check_ramp(values, COUNT, rounds);
}

CASE(shared_clauses_send_their_data, "moving UMSHIM_OPENACC=share") {
    gpu_load();
    double *values = ramp(COUNT);
#pragma acc data copy(values [0:COUNT - 1])
    {
        CHECK_ON_GPU(values, BYTES - sizeof *values);
#pragma acc parallel loop present(values [0:COUNT - 1])
        for (int i = 0; i < COUNT - 1; i++)
            values[i] += 1;
    }
    CHECK(bytes_missed() < MIB);
    check_ramp(values, COUNT - 1, 1);
}

static size_t bytes_of_regions(bool host_work) {
    enum { ROUNDS = 12 };
    gpu_load();
    double *values = ramp(COUNT);
    size_t before = STANDIN(count)("up bytes") + STANDIN(count)("down bytes");
    for (int round = 1; round <= ROUNDS; round++) {
#pragma acc parallel loop copy(values [0:COUNT])
        for (int i = 0; i < COUNT; i++)
            values[i] += 1;
        if (host_work || round == ROUNDS)
            check_ramp(values, COUNT, round);
    }
    return (STANDIN(count)("up bytes") + STANDIN(count)("down bytes") - before) / ROUNDS;
}

/* Each region also uploads its arguments. */
CASE(regions_with_host_work_between_move_what_they_do_alone,
     "standin managed bare UMSHIM_MEMORY=auto") {
    CHECK_EQUAL(bytes_of_regions(true) / KIB, 2 * BYTES / KIB);
}

CASE(and_those_with_none_move_no_more, "standin managed bare UMSHIM_MEMORY=auto") {
    CHECK(bytes_of_regions(false) / KIB <= 2 * BYTES / KIB);
}

static void add_one_in_data_region(double *values) {
#pragma acc data copy(values [0:COUNT])
#pragma acc parallel loop present(values [0:COUNT])
    for (int i = 0; i < COUNT; i++)
        values[i] += 1;
}

CASE(a_shared_copyout_goes_home_while_the_cpu_wants_it, "standin managed UMSHIM_OPENACC=share") {
    gpu_load();
    double *values = ramp(COUNT);
    add_one_in_data_region(values);
    CHECK_AT_HOME(values, BYTES);
    for (int round = 0; round < 6; round++)
        add_one_in_data_region(values);
    size_t before = bytes_moved();
    add_one_in_data_region(values);
    CHECK(bytes_moved() - before < KIB);
    CHECK(bytes_missed() < MIB);
    check_ramp(values, COUNT, 8);
}

CASE(what_a_shared_copy_routine_brought_home_is_sent_again,
     "standin managed UMSHIM_OPENACC=share") {
    gpu_load();
    double *values = ramp(COUNT);
    double *other = ramp(COUNT);
    for (int round = 0; round < 40; round++) {
        if (round == 38)
            acc_memcpy_from_device(other, values, BYTES);
#pragma acc parallel loop
        for (int i = 0; i < COUNT; i++)
            values[i] += 1;
    }
    CHECK(bytes_missed() < MIB);
    check_ramp(other, COUNT, 38);
}
