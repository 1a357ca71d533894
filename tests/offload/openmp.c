/* OpenMP's target constructs and routines. */
#include "tests/offload/offload.h"

#include <omp.h>

static void add_one(double *values, int count) {
#pragma omp target teams distribute parallel for map(values [0:count])
    for (int i = 0; i < count; i++)
        values[i] += 1;
}

CASE(map_clauses, "policies bare") {
    double *in = ramp(LARGE);
    double *out = ramp(LARGE);
    double *small = ramp(SMALL);
#pragma omp target teams distribute parallel for map(to                                            \
                                                     : in [0:LARGE]) map(from                      \
                                                                         : out [0:LARGE])          \
    map(small [0:SMALL])
    for (int i = 0; i < LARGE; i++) {
        out[i] = in[i] + 2;
        if (i < SMALL)
            small[i] += 1;
    }
    check_ramp(out, LARGE, 2);
    check_ramp(small, SMALL, 1);
    check_copies();
}

CASE(data_constructs_and_routines, "policies bare") {
    double *values = ramp(LARGE);
    int device = omp_get_default_device();
    CHECK(omp_get_num_devices() > 0 && !omp_target_is_present(values, device));
#pragma omp target enter data map(to : values [0:LARGE])
    CHECK(omp_target_is_present(values + 9, device));
    add_one(values, LARGE);
#pragma omp target update from(values [0:LARGE])
    check_ramp(values, LARGE, 1);
    double seventh = 0;
#pragma omp target data use_device_ptr(values)
    CHECK(!omp_target_memcpy(&seventh, values, sizeof seventh, 0, 7 * sizeof seventh,
                             omp_get_initial_device(), device));
    CHECK_EQUAL(seventh, 8);
#pragma omp target data map(values [0:LARGE])
#pragma omp target teams distribute parallel for
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
#pragma omp target exit data map(from : values [0:LARGE])
    CHECK(!omp_target_is_present(values, device));
    check_ramp(values, LARGE, 2);
    check_copies();
}

CASE(dependences_keep_their_order, "policies bare") {
    double *values = ramp(LARGE);
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task depend(out : values[0])
        for (int i = 0; i < LARGE; i++)
            values[i] = 1;
#pragma omp target enter data map(to : values [0:LARGE]) depend(inout : values[0]) nowait
#pragma omp target teams distribute parallel for map(values [0:LARGE]) depend(inout                \
                                                                              : values[0]) nowait
        for (int i = 0; i < LARGE; i++)
            values[i] = 3 * values[i] + i;
#pragma omp target exit data map(from : values [0:LARGE]) depend(inout : values[0]) nowait
#pragma omp taskwait
    }
    check_ramp(values, LARGE, 3);
    check_copies();
}

CASE(a_deep_copy_with_every_mix, "policies bare") {
    for (int mix = 0; mix < 4; mix++) {
        Part *part = mix % 2 ? large_table() : malloc(sizeof *part);
        int count = mix / 2 ? LARGE : SMALL;
        double *values = ramp(count);
        *part = (Part){count, values};
#pragma omp target enter data map(to : part [0:1])
#pragma omp target enter data map(to : part->values [0:count])
#pragma omp target teams distribute parallel for
        for (int i = 0; i < count; i++)
            part->values[i] += i < part->count;
        CHECK(part->values == values);
#pragma omp target exit data map(from : part->values [0:count])
#pragma omp target exit data map(from : part [0:1])
#pragma omp target data map(part [0:1])
#pragma omp target teams distribute parallel for map(part->values [0:count])
        for (int i = 0; i < count; i++)
            part->values[i] += 1;
        CHECK(part->values == values);
        check_ramp(values, count, 2);
        free(values);
        free(part);
    }
}

#if __GNUC__ >= 14 || defined(__clang__)
CASE(data_that_must_be_present_need_not_be, "helped") {
    double *values = ramp(LARGE);
#pragma omp target update to(present : values [0:LARGE])
#pragma omp target teams distribute parallel for map(present, tofrom : values [0:LARGE])
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
    check_ramp(values, LARGE, 1);
    CHECK_EQUAL(umshim_counter("copied_bytes"), 0);
}
#endif

#ifdef __clang__
#pragma omp declare mapper(deep : Part part) map(part, part.values [0:part.count])

CASE(a_mapper_of_the_programs_own, "policies bare") {
    Part part = {LARGE, ramp(LARGE)};
#pragma omp target teams distribute parallel for map(mapper(deep), tofrom : part)
    for (int i = 0; i < LARGE; i++)
        part.values[i] += 1;
    check_ramp(part.values, LARGE, 1);
    check_copies();
}
#endif

CASE(a_struct_on_the_stack_points_to_the_heap, "policies bare") {
    double *values = ramp(LARGE);
    Part part = {LARGE, values};
#pragma omp target teams distribute parallel for map(part, part.values [0:LARGE])
    for (int i = 0; i < LARGE; i++)
        part.values[i] += i < part.count;
    CHECK(part.values == values);
    check_ramp(values, LARGE, 1);
    check_copies();
}

CASE(device_allocations_are_reused, "UMSHIM_OPENACC=copy") {
    double *values = ramp(LARGE);
    for (int round = 0; round < 20; round++)
        add_one(values, LARGE);
    check_ramp(values, LARGE, 20);
    CHECK(umshim_counter("device_pool_hits") >= 19);
}

CASE(data_needs_no_map, "helped") {
    Part *parts = large_table();
    parts[3].values = ramp(LARGE);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < LARGE; i++)
        parts[3].values[i] += 1;
    check_ramp(parts[3].values, LARGE, 1);
}

CASE(a_small_table_needs_no_map, "helped") {
    double *values = ramp(LARGE);
    const double *table = ramp(5);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < LARGE; i++)
        values[i] += table[3];
    check_ramp(values, LARGE, 3);
}

CASE(what_the_runtime_allocates_may_be_a_part, "policies bare") {
    Part *part = malloc(sizeof *part);
    *part = (Part){SMALL, omp_calloc(SMALL, sizeof(double), omp_default_mem_alloc)};
#pragma omp target enter data map(to : part [0:1])
#pragma omp target enter data map(to : part->values [0:SMALL])
#pragma omp target
    part->values[SMALL - 1] = 4;
#pragma omp target exit data map(from : part->values [0:SMALL])
#pragma omp target exit data map(release : part [0:1])
    CHECK_EQUAL(part->values[SMALL - 1], 4);
    free(part);
}
