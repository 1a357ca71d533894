/* OpenACC code written for unified memory, on data that is below the threshold. */
#include "tests/offload/offload.h"

static double in_static_data[LARGE];

static void add_one_if_present(double *values, int count) {
#pragma acc parallel loop present(values [0:count])
    for (int i = 0; i < count; i++)
        values[i] += 1;
}

CASE(a_small_table_needs_no_clause, "helped") {
    double *values = ramp(LARGE);
    const double *table = ramp(5);
#pragma acc parallel loop
    for (int i = 0; i < LARGE; i++)
        values[i] += table[3];
    check_ramp(values, LARGE, 3);
}

CASE(present_takes_small_static_and_stack_data, "helped") {
    double on_stack[SMALL] = {0};
    double *small = ramp(SMALL);
    add_one_if_present(small, SMALL);
    add_one_if_present(on_stack, SMALL);
    add_one_if_present(in_static_data, LARGE);
#pragma acc update self(small [0:SMALL], on_stack)
    check_ramp(small, SMALL, 1);
    CHECK(on_stack[SMALL - 1] == 1 && in_static_data[LARGE - 1] == 1);
}

static void add_on_own_stack(void) {
    double on_stack[SMALL] = {0};
    add_one_if_present(on_stack, SMALL);
    CHECK(on_stack[0] == 1 && on_stack[SMALL - 1] == 1);
}

/* libgomp's first launch makes the driver set up the device's heap, from its own frames. */
CASE(the_first_region_may_be_in_a_coroutine, "helped") {
    run_coroutine(counting(2 * MIB, 0), 2 * MIB, add_on_own_stack);
}

CASE(a_copied_struct_may_point_to_a_small_block, "helped") {
    Part part = {SMALL, ramp(SMALL)};
#pragma acc enter data copyin(part)
#pragma acc parallel loop present(part)
    for (int i = 0; i < SMALL; i++)
        part.values[i] += 2;
    check_ramp(part.values, SMALL, 2);
}

CASE(mapped_data_has_nothing_registered, "") {
    double *small = ramp(SMALL);
#pragma acc data copy(small [0:SMALL])
    add_one_if_present(small, SMALL);
    check_ramp(small, SMALL, 1);
    CHECK_EQUAL(umshim_counter("reaches"), 0);
}
