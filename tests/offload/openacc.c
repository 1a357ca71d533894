/* OpenACC's clauses and routines. */
#include "tests/offload/offload.h"

#include <openacc.h>

static void add_one_present(double *values, int count) {
#pragma acc parallel loop present(values [0:count])
    for (int i = 0; i < count; i++)
        values[i] += 1;
}

static double table[SMALL];

CASE(clauses_on_large_small_static_and_stack_data, "policies bare") {
    double *in = ramp(LARGE);
    double *out = ramp(LARGE);
    double *both = ramp(LARGE);
    double *scratch = ramp(LARGE);
    double *small = ramp(SMALL);
    double local[SMALL] = {0};
#pragma acc parallel loop copyin(in [0:LARGE]) copyout(out [0:LARGE])                              \
    copy(both [0:LARGE], small [0:SMALL]) create(scratch [0:LARGE])
    for (int i = 0; i < LARGE; i++) {
        scratch[i] = in[i] + 1;
        out[i] = scratch[i] + 1;
        both[i] += 3;
        if (i < SMALL)
            table[i] = local[i] = ++small[i];
    }
    check_ramp(out, LARGE, 2);
    check_ramp(both, LARGE, 3);
    check_ramp(small, SMALL, 1);
    check_ramp(table, SMALL, 1);
    check_ramp(local, SMALL, 1);
    check_copies();
    CHECK(!sharing() || !STANDIN(count) || STANDIN(count)("device bytes") < LARGE);
}

CASE(data_regions_and_updates, "policies bare") {
    double *values = ramp(LARGE);
#pragma acc data copy(values [0:LARGE])
    {
        add_one_present(values, LARGE);
#pragma acc update self(values [10:LARGE - 10])
        values[20] -= 5;
#pragma acc update device(values [20:1])
#pragma acc parallel loop
        for (int i = 0; i < LARGE; i++)
            values[i] += i == 20 ? 6 : 1;
    }
    check_ramp(values, LARGE, 2);
#pragma acc enter data copyin(values [100:1000])
    add_one_present(values + 100, 1000);
#pragma acc exit data copyout(values [100:1000])
    check_ramp(values + 100, 1000, 103);
    check_copies();
}

CASE(data_routines, "policies bare") {
    double *values = ramp(LARGE);
    size_t bytes = LARGE * sizeof *values;
    CHECK(!acc_is_present(values, bytes));
    double *device = acc_copyin(values, bytes);
    CHECK_EQUAL(device == values, sharing());
    CHECK(acc_create(values, bytes) == device && acc_deviceptr(values + 1) == device + 1 &&
          acc_hostptr(device) == values);
    add_one_present(values, LARGE);
    acc_update_self(values, bytes);
    check_ramp(values, LARGE, 1);
    double first = -1;
    acc_memcpy_to_device(device, &first, sizeof first);
    add_one_present(values, LARGE);
    acc_memcpy_from_device(&first, device, sizeof first);
    CHECK_EQUAL(first, 0);
    acc_delete(values, bytes);
    CHECK(acc_is_present(values + 5, 8));
    acc_copyout_async(values, bytes, 1);
    acc_wait(1);
    CHECK(!acc_is_present(values, bytes));
    check_ramp(values + 1, LARGE - 1, 3);
    check_copies();
}

CASE(data_that_was_never_mapped_is_used_in_place, "helped") {
    double *values = ramp(LARGE);
    double(*rows)[100] = (double(*)[100])values;
    add_one_present(values, LARGE);
#pragma acc parallel loop deviceptr(values)
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
#pragma acc parallel loop default(present)
    for (int i = 0; i < LARGE; i++)
        rows[i / 100][i % 100] += 1;
    double *device = NULL;
#pragma acc data present(values [0:LARGE])
#pragma acc host_data use_device(values)
    device = values;
#pragma acc update self(values [0:LARGE])
    acc_update_device(values, 8);
    CHECK(device == values);
    check_ramp(values, LARGE, 3);
    CHECK_EQUAL(umshim_counter("copied_bytes"), 0);
}

CASE(attached_data_need_not_be_mapped, "helped") {
    Part part = {LARGE, ramp(LARGE)};
#pragma acc enter data create(part)
#pragma acc enter data attach(part.values)
#pragma acc parallel loop present(part)
    for (int i = 0; i < LARGE; i++)
        part.values[i] += 1;
#pragma acc exit data detach(part.values)
#pragma acc exit data delete (part)
    check_ramp(part.values, LARGE, 1);
    CHECK(!acc_is_present(&part, sizeof part));
    CHECK_EQUAL(umshim_counter("copied_bytes"), 0);
}

CASE_SAYING(a_bare_pointer_to_mapped_data_is_warned_of, "once", "host's address.*present clause") {
    double *values = ramp(LARGE);
    acc_copyin(values, LARGE * sizeof *values);
#pragma acc parallel loop
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
    check_ramp(values, LARGE, 1);
}

CASE(sharing_takes_the_whole_heap, "UMSHIM_OPENACC=share") {
    Part *part = malloc(sizeof *part);
    CHECK_OWNED(part);
    *part = (Part){SMALL, ramp(SMALL)};
#pragma acc parallel loop copyin(part [0:1])
    for (int i = 0; i < SMALL; i++)
        part->values[i] += i < part->count;
    check_ramp(part->values, SMALL, 1);
    check_copies();
}

CASE_SAYING(it_cannot_hold_a_device_address, "once UMSHIM_OPENACC=share",
            "attached to data that is not on the heap.*UMSHIM_OPENACC=auto") {
    Part *parts = large_table();
    parts->values = table;
#pragma acc enter data copyin(parts [0:1], table)
#pragma acc enter data attach(parts->values)
    CHECK(parts->values == table);
    free(parts);
}

CASE(pointers_in_structs_need_no_deep_copy, "helped") {
    Part *parts = large_table();
    Part on_stack = {LARGE, ramp(LARGE)};
    parts[7] = (Part){LARGE, ramp(LARGE)};
#pragma acc parallel loop copy(on_stack, parts [0:PART_COUNT])
    for (int i = 0; i < LARGE; i++)
        parts[7].values[i] += ++on_stack.values[i] - i;
    check_ramp(on_stack.values, LARGE, 1);
    check_ramp(parts[7].values, LARGE, 1);
}

CASE(async_queues_keep_their_order, "policies bare") {
    double *values = ramp(LARGE);
#pragma acc enter data copyin(values [0:LARGE]) async(1)
#pragma acc parallel loop present(values [0:LARGE]) async(1)
    for (int i = 0; i < LARGE; i++)
        values[i] -= i - 1;
#pragma acc parallel loop present(values [0:LARGE]) async(2) wait(1) num_gangs(8) vector_length(32)
    for (int i = 0; i < LARGE; i++)
        values[i] = 3 * values[i] + i;
#pragma acc update self(values [0:LARGE]) wait(1, 2)
    check_ramp(values, LARGE, 3);
#pragma acc parallel loop present(values [0:LARGE]) async(3)
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
        /* No wait: the copy itself waits for every queue. */
#pragma acc exit data copyout(values [0:LARGE])
    check_ramp(values, LARGE, 4);
    check_copies();
}

CASE(a_block_is_not_reused_under_an_async_region, "helped") {
    double *input = ramp(LARGE);
    double *output = ramp(LARGE);
    uintptr_t address = (uintptr_t)input;
#pragma acc parallel loop seq present(input [0:LARGE], output [0:LARGE]) async(1)
    for (int i = 0; i < LARGE; i++)
        output[i] = input[i] + 1;
    free(input);
    double *next = memset(malloc(LARGE * sizeof *next), 0xff, LARGE * sizeof *next);
    CHECK(!STANDIN(count) || align_down((uintptr_t)next, 4096) != align_down(address, 4096));
#pragma acc wait
    check_ramp(output, LARGE, 1);
    free(next);
    free(output);
    CHECK((size_t)umshim_counter("live_bytes") < LARGE);
}

CASE(nothing_stale_outlives_a_block_or_a_shutdown, "policies UMSHIM_RETAIN=0") {
    for (int round = 0; round < 4; round++) {
        double *values = ramp(LARGE);
        CHECK(!acc_is_present(values, 8));
#pragma acc enter data copyin(values [0:LARGE])
        add_one_present(values, LARGE);
#pragma acc update self(values [0:LARGE])
        if (round % 2 || !sharing()) {
            acc_shutdown(acc_device_nvidia);
            acc_init(acc_device_nvidia);
            CHECK(!acc_is_present(values, 8));
        }
        check_ramp(values, LARGE, 1);
        CHECK_OWNED(values);
        free(values);
    }
}

CASE(each_device_has_its_own_mappings, "standin policies bare STANDIN_DEVICES=2") {
    double *values = ramp(LARGE);
    for (int device = 0; device < 2; device++) {
        acc_set_device_num(device, acc_device_nvidia);
        CHECK(!acc_is_present(values, 8));
#pragma acc enter data copyin(values [0:LARGE])
        add_one_present(values, LARGE);
#pragma acc update self(values [0:LARGE])
    }
    check_ramp(values, LARGE, 2);
    check_copies();
}

CASE(the_host_device_is_left_alone, "once UMSHIM_OPENACC=share ACC_DEVICE_TYPE=host") {
    double *values = ramp(LARGE);
#pragma acc data copy(values [0:LARGE])
    add_one_present(values, LARGE);
    check_ramp(values, LARGE, 1);
    CHECK_EQUAL(umshim_counter("spared_bytes"), 0);
}

static void check_hint(size_t index, const double *start, size_t count, CUdevice device) {
    const StandinPrefetch *hint = STANDIN(prefetch)(index);
    CHECK(hint && hint->start == (uintptr_t)start && hint->bytes == count * sizeof *start &&
          hint->device == device);
    CHECK(!STANDIN(prefetch)(index + 1));
}

CASE(clauses_become_hints_for_their_range, "standin managed UMSHIM_OPENACC=share") {
    double *values = ramp(LARGE);
    for (int round = 0; round < 3; round++) {
#pragma acc parallel loop copy(values [1000:5000])
        for (int i = 1000; i < 6000; i++)
            values[i] += 1;
        check_hint(0, values + 1000, 5000, 0);
    }
#pragma acc enter data create(values [0:LARGE])
    check_hint(1, values, LARGE, 0);
#pragma acc update self(values [10:20])
    check_hint(2, values + 10, 20, CU_DEVICE_CPU);
#pragma acc update device(values [30:40]) async(4)
    check_hint(3, values + 30, 40, 0);
    CHECK(STANDIN(prefetch)(3)->stream == acc_get_cuda_stream(4));
    add_one_present(values, LARGE);
#pragma acc exit data copyout(values [0:LARGE])
    check_hint(3, values + 30, 40, 0);

    double *unnamed = ramp(LARGE);
#pragma acc parallel loop
    for (int i = 0; i < LARGE; i++)
        unnamed[i] += 1;
    check_hint(4, unnamed, LARGE, 0);
}

static void run_short_regions(int rounds) {
    double *values = ramp(LARGE);
    for (int round = 0; round < rounds; round++) {
#pragma acc parallel loop copy(values [0:LARGE])
        for (int i = 0; i < LARGE; i++)
            values[i] += 1;
    }
    check_ramp(values, LARGE, rounds);
    free(values);
}

CASE(device_allocations_are_reused, "UMSHIM_OPENACC=copy") {
    run_short_regions(50);
    CHECK(umshim_counter("device_pool_hits") >= 49);
    CHECK(!STANDIN(count) || STANDIN(count)("cuMemAlloc_v2") <= 2);
}

CASE(they_are_given_up_before_an_allocation_fails,
     "standin UMSHIM_OPENACC=copy STANDIN_GPU_MIB=64 UMSHIM_LIMIT=none") {
    gpu_load();
    run_short_regions(2);
    acc_free(acc_malloc(64 * MIB));
    run_short_regions(2);
    OK(api.cuMemFree(gpu_allocate(64 * MIB)));
    for (size_t bytes = MIB; bytes < 4 * MIB; bytes += bytes / 4)
        acc_free(acc_malloc(bytes));
    size_t available = 0;
    size_t total = 0;
    OK(((__typeof__(api.cuMemGetInfo))gpu_unhooked("cuMemGetInfo_v2"))(&available, &total));
    CHECK(available < total && total - available <= total / 16);
}
