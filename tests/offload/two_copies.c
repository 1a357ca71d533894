/* OpenACC programs that count on the host's and the device's data being apart. */
#include "tests/offload/offload.h"

#include <openacc.h>
#include <pthread.h>

#define BYTES (LARGE * sizeof(double))

static void add_on_device(double *values, double added, int queue) {
    (void)queue;
#pragma acc parallel loop present(values [0:LARGE]) async(queue)
    for (int i = 0; i < LARGE; i++)
        values[i] += added;
}

CASE(a_kernel_may_use_its_input_as_scratch, "bare") {
    double *in = ramp(LARGE);
    double *out = ramp(LARGE);
    for (int round = 0; round < 2; round++) {
#pragma acc parallel loop copyin(in [0:LARGE]) copyout(out [0:LARGE])
        for (int i = 0; i < LARGE; i++)
            out[i] = in[i] += 5;
        check_ramp(out, LARGE, 5);
    }
    check_ramp(in, LARGE, 0);
    check_copies();
}

CASE(the_host_may_refill_a_buffer_behind_async_work, "bare") {
    double *chunk = ramp(LARGE);
    double *sum = ramp(LARGE);
#pragma acc data create(chunk [0:LARGE]) copy(sum [0:LARGE])
    {
        for (int round = 1; round <= 4; round++) {
            for (int i = 0; i < LARGE; i++)
                chunk[i] = round;
#pragma acc update device(chunk [0:LARGE]) async(1)
#pragma acc parallel loop present(chunk [0:LARGE], sum [0:LARGE]) async(1)
            for (int i = 0; i < LARGE; i++)
                sum[i] += chunk[i];
        }
        /* No wait: a download into pageable memory is done when it returns. */
#pragma acc update self(sum [0:LARGE]) async(1)
        check_ramp(sum, LARGE, 10);
#pragma acc wait
    }
}

CASE(a_snapshot_stays_while_the_gpu_goes_on, "bare") {
    double *values = ramp(LARGE);
#pragma acc data copyin(values [0:LARGE])
    {
        add_on_device(values, 1, acc_async_sync);
#pragma acc update self(values [0:LARGE])
        add_on_device(values, 1, acc_async_sync);
    }
    check_ramp(values, LARGE, 1);
}

CASE(the_device_copy_outlives_the_hosts, "bare") {
    double *out = ramp(LARGE);
    double *table = ramp(LARGE);
    CHECK(!acc_deviceptr(table));
    const double *device = acc_copyin(table, BYTES);
    CHECK(device != table);
    free(table);
    double *reused = memset(ramp(LARGE), 0, BYTES);
#pragma acc parallel loop deviceptr(device) copyout(out [0:LARGE])
    for (int i = 0; i < LARGE; i++)
        out[i] = device[i] + 1;
    check_ramp(out, LARGE, 1);
    free(reused);
}

static void *work_on_mapped(void *values) {
    acc_copyin(values, BYTES);
    acc_wait(1);
    add_on_device(values, 1, 1);
    acc_wait(1);
    acc_delete(values, BYTES);
    return NULL;
}

CASE(a_routine_readies_a_new_thread, "policies bare") {
    double *values = ramp(LARGE);
    pthread_t thread;
    acc_copyin(values, BYTES);
    CHECK(!pthread_create(&thread, NULL, work_on_mapped, values) && !pthread_join(thread, NULL));
    acc_copyout(values, BYTES);
    check_ramp(values, LARGE, 1);
    check_copies();
}

typedef struct {
    double *now, *next;
} Pair;

static void swap(Pair *pair) {
    *pair = (Pair){pair->next, pair->now};
}

CASE(a_copy_back_keeps_the_hosts_swap_of_pointers, "policies bare") {
    double *first = ramp(LARGE);
    Pair pair = {first, ramp(LARGE)};
#pragma acc enter data copyin(pair)
#pragma acc enter data copyin(pair.now [0:LARGE], pair.next [0:LARGE])
    add_on_device(first, 1, acc_async_sync);
    swap(&pair);
#pragma acc exit data copyout(pair.now [0:LARGE], pair.next [0:LARGE])
#pragma acc exit data copyout(pair)
    CHECK(pair.next == first);

#pragma acc data copy(pair, first [0:LARGE])
#pragma acc data attach(pair.next)
    pair.next = NULL;
    CHECK(!pair.next);
    check_ramp(first, LARGE, 1);
}

CASE(host_data_gives_what_the_driver_calls_device_memory, "policies bare") {
    gpu_load();
    double *values = ramp(LARGE);
    double *device = NULL;
    int type = 0;
#pragma acc data copy(values [0:LARGE])
    {
#pragma acc host_data use_device(values)
        device = values;
        OK(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device));
        CHECK_EQUAL(type, CU_MEMORYTYPE_DEVICE);
        CHECK_EQUAL(device == values, sharing());
        int managed = 0;
        OK(api.cuPointerGetAttributes(1, &(int){CU_POINTER_ATTRIBUTE_IS_MANAGED},
                                      &(void *){&managed}, device));
        CHECK_EQUAL(managed, sharing());
    }
    double *other = ramp(LARGE);
    CHECK_EQUAL(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, other),
                CUDA_ERROR_INVALID_VALUE);
}

CASE(the_end_of_a_section_is_translated, "policies bare") {
    double *begin = ramp(2 * LARGE);
    double *end = begin + LARGE;
#pragma acc data copyin(begin [0:LARGE])
#pragma acc host_data use_device(begin, end)
    CHECK_EQUAL(end - begin, LARGE);
}

CASE(if_present_leaves_host_memory_what_it_is, "bare") {
    gpu_load();
    double *values = ramp(LARGE);
    int type = 0;
#pragma acc host_data use_device(values) if_present
    CHECK_EQUAL(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, values),
                CUDA_ERROR_INVALID_VALUE);
}

CASE(a_second_attach_only_counts, "bare") {
    Part part = {LARGE, ramp(LARGE)};
    double *other = memset(ramp(LARGE), 0, BYTES);
    double seen = 0;
#pragma acc enter data copyin(part)
#pragma acc enter data copyin(part.values [0:LARGE])
    part.values = other;
    acc_attach((void **)&part.values);
#pragma acc parallel num_gangs(1) present(part) copyout(seen)
    seen = part.values[7];
    CHECK_EQUAL(seen, 7);
}

#if __GNUC__ >= 14
CASE(a_self_clause_keeps_the_region_on_the_host, "policies bare") {
    double *values = ramp(LARGE);
#pragma acc parallel loop self copy(values [0:LARGE])
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
    check_ramp(values, LARGE, 1);
    CHECK(expected_kind() == UMSHIM_KIND_NONE ||
          umshim_counter("spared_bytes") + umshim_counter("prefetches") == 0);
}
#endif
