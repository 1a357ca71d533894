/* OpenMP programs that count on the host's and the device's data being apart. */
#include "tests/offload/offload.h"

#include <omp.h>

#define BYTES (LARGE * sizeof(double))

CASE(allocated_device_data_is_scratch, "bare") {
    double *work = ramp(LARGE);
    double *values = ramp(LARGE);
#pragma omp target data map(alloc : work [0:LARGE]) map(values [0:LARGE])
#pragma omp target teams distribute parallel for
    for (int i = 0; i < LARGE; i++)
        values[i] = work[i] = values[i] + 2;
    check_ramp(values, LARGE, 2);
    check_ramp(work, LARGE, 0);
    check_copies();
}

CASE(each_gpu_has_a_replica, "standin bare STANDIN_DEVICES=2") {
    double *values = ramp(LARGE);
    for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(to : values [0:LARGE]) device(device)
#pragma omp target device(device)
        for (int i = 0; i < LARGE; i++)
            values[i] += device + 1;
    }
    for (int device = 0; device < 2; device++) {
#pragma omp target exit data map(from : values [0:LARGE]) device(device)
        check_ramp(values, LARGE, device + 1);
    }
}

CASE(an_array_may_be_tied_to_a_slice_of_another, "bare") {
    int gpu = omp_get_default_device();
    double *pool = ramp(2 * LARGE);
    double *values = ramp(LARGE);
    double *device = NULL;
#pragma omp target enter data map(alloc : pool [0:2 * LARGE])
#pragma omp target data use_device_ptr(pool)
    device = pool;
    CHECK(!omp_target_associate_ptr(values, device, BYTES, BYTES, gpu));
#pragma omp target update to(values [0:LARGE])
#pragma omp target teams distribute parallel for
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
#pragma omp target update from(values [0:LARGE])
    CHECK(!omp_target_disassociate_ptr(values, gpu));
    check_ramp(values, LARGE, 1);
    check_ramp(pool, 2 * LARGE, 0);
}

#ifdef __clang__
CASE(the_base_of_a_mapped_section_is_translated, "bare") {
    double *values = ramp(LARGE);
#pragma omp target data map(to : values [100:100])
    {
#pragma omp target
        values[150] = -1;
        CHECK_EQUAL(values[150], 150);
#pragma omp target update from(values [150:1])
    }
    CHECK_EQUAL(values[150], -1);
}
#endif

CASE(a_deferred_update_does_not_wait_for_a_detached_task, "policies bare") {
    double *values = ramp(LARGE);
    double last = 0;
    atomic_bool written = false;
#pragma omp target enter data map(to : values [0:LARGE])
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        omp_event_handle_t arrived = 0;
#pragma omp task detach(arrived) depend(out : values[0])
        {
            values[LARGE - 1] = -1;
            written = true;
        }
        while (!written)
            continue;
#pragma omp target update to(values [0:LARGE]) nowait depend(inout : values[0])
        omp_fulfill_event(arrived);
#pragma omp taskwait
    }
#pragma omp target map(from : last)
    last = values[LARGE - 1];
    CHECK_EQUAL(last, -1);
    check_copies();
}

#if __GNUC__ >= 14 || (defined(__clang__) && __clang_major__ >= 19)
CASE(present_modifiers_and_async_copies, "policies bare") {
    int gpu = omp_get_default_device();
    int host = omp_get_initial_device();
    double *values = ramp(LARGE);
#pragma omp target enter data map(alloc : values [0:LARGE])
#pragma omp target update to(present : values [0:LARGE])
#pragma omp target teams distribute parallel for map(present, alloc : values [0:LARGE])
    for (int i = 0; i < LARGE; i++)
        values[i] += 1;
#pragma omp target update from(present : values [0:LARGE])
    check_ramp(values, LARGE, 1);
    check_copies();
    double first = -1;
    CHECK(!omp_target_memcpy_async(omp_get_mapped_ptr(values, gpu), &first, sizeof first, 0, 0, gpu,
                                   host, 0, NULL));
#pragma omp taskwait
#pragma omp target exit data map(from : values [0:LARGE])
    CHECK_EQUAL(values[0], -1);
#ifndef __clang__
    CHECK_EQUAL(omp_target_is_accessible(values, BYTES, gpu), sharing());
#endif
}
#endif
