/* The program's own registrations, and pointer queries. "bare" shows that the driver agrees. */
#include "tests/harness/cases.h"

static void check_looks_pageable(char *pointer) {
    int which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_HOST_POINTER, CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    int type = -1;
    int managed = 0;
    void *host = NULL;
    void *device = pointer;
    unsigned flags = 0;
    CHECK_EQUAL(api.cuPointerGetAttribute(&type, which[0], pointer), CUDA_ERROR_INVALID_VALUE);
    OK(api.cuPointerGetAttributes(COUNT_OF(which), which,
                                  (void *[]){&type, &managed, &host, &device}, pointer));
    CHECK(type == 0 && !managed && host == pointer && !device);
    CHECK_EQUAL(api.cuMemHostGetDevicePointer(&device, pointer, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemHostGetFlags(&flags, pointer), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemHostUnregister(pointer), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CASE(malloc_memory_looks_pageable, "entries bare") {
    gpu_start(0);
    char *block = (char *)counting(MIB, 0);
    check_looks_pageable(block);
    check_looks_pageable(block + 5000);
    free(block);
}

CASE(registered_memory_looks_registered, "entries bare") {
    gpu_start(0);
    char *block = (char *)counting(MIB, 0);
    OK(api.cuMemHostRegister(block + 100, 200000, CU_MEMHOST_PORTABLE));
    int which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    int type = 0;
    int managed = 0;
    CUcontext context = NULL;
    void *start = NULL;
    size_t size = 0;
    unsigned flags = 0;
    OK(api.cuPointerGetAttributes(
        COUNT_OF(which), which, (void *[]){&type, &managed, &context, &start, &size}, block + 500));
    CHECK(type == CU_MEMORYTYPE_HOST && !managed && context == gpu_context &&
          start == block + 100 && size == 200000);
    OK(api.cuMemHostGetFlags(&flags, block + 100));
    CHECK_EQUAL(flags, CU_MEMHOST_PORTABLE | CU_MEMHOST_DEVICEMAP);
    OK(api.cuMemHostGetDevicePointer(&start, block + 104, 0));
    CHECK(start == block + 104);
    check_kernel_reaches(start, 100000);
    check_looks_pageable(block + 300000);
    OK(api.cuMemHostUnregister(block + 100));
    check_looks_pageable(block + 100);
    free(block);
}

CASE(misuse_gets_the_usual_errors, "entries bare") {
    gpu_start(0);
    char *block = (char *)counting(MIB, 0);
    void *device = NULL;
    CHECK_EQUAL(api.cuMemHostRegister(block, 0, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemHostRegister(block, 100, 0x40), CUDA_ERROR_INVALID_VALUE);
    OK(api.cuMemHostRegister(block, 1000, 0));
    OK(api.cuMemHostRegister(block + 1000, 1000, 0));
    CHECK_EQUAL(api.cuMemHostRegister(block + 500, 100, 0),
                CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    CHECK_EQUAL(api.cuMemHostGetDevicePointer(&device, block, 1), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(api.cuMemHostUnregister(block + 500), CUDA_ERROR_INVALID_VALUE);
    OK(api.cuMemHostUnregister(block));
    CHECK_EQUAL(api.cuMemHostUnregister(block), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    OK(api.cuCtxSetCurrent(NULL));
    CHECK_EQUAL(api.cuMemHostRegister(block, 1000, 0), CUDA_ERROR_INVALID_CONTEXT);
}

CASE(a_reset_drops_the_registration, "entries bare") {
    gpu_start(0);
    char *block = (char *)counting(MIB, 0);
    OK(api.cuMemHostRegister(block, MIB, 0));
    OK(api.cuDevicePrimaryCtxReset(0));
    gpu_start(0);
    check_looks_pageable(block);
    OK(api.cuMemHostRegister(block, MIB, 0));
}

CASE(a_registration_does_not_pass_to_the_next_owner, "") {
    gpu_start(0);
    char *block = (char *)counting(40 * MIB, 0);
    uintptr_t address = (uintptr_t)block;
    OK(api.cuMemHostRegister(block, 40 * MIB, 0));
    free(block);
    block = (char *)counting(40 * MIB, 0);
    CHECK_EQUAL(block, address);
    void *device = gpu_allocate(40 * MIB);
    OK(api.cuMemcpyHtoDAsync(device, block, 40 * MIB, NULL));
    memset(block, 1, 40 * MIB);
    OK(api.cuMemcpyDtoHAsync(block, device, 40 * MIB, NULL));
    CHECK(counts_from(block, 40 * MIB, 0));
    OK(api.cuMemHostUnregister((void *)address)); /* Late, but the driver would allow it. */
    OK(api.cuMemHostRegister(block, 40 * MIB, 0));
}

CASE(memory_from_before_cuda_can_be_registered, "UMSHIM_START=lazy") {
    void *block = malloc(MIB);
    gpu_start(0);
    OK(api.cuMemHostRegister(block, MIB, 0));
    CHECK_KIND(block, UMSHIM_KIND_REGISTERED);
    check_kernel_reaches(block, MIB);
    OK(api.cuMemHostUnregister(block));
    check_kernel_reaches(block, MIB);
    free(block);
}

/* The download must have arrived when cuMemHostUnregister returns. */
static void check_unregistering_waits(unsigned *host, void *device, CUstream stream,
                                      unsigned value) {
    OK(api.cuMemcpyHtoD(device, &value, sizeof value));
    OK(api.cuStreamSynchronize(NULL));
    OK(api.cuMemHostRegister(host, MIB, 0));
    OK(api.cuMemcpyDtoHAsync(host, device, MIB, stream));
    OK(api.cuMemHostUnregister(host));
    CHECK_EQUAL(*host, value);
}

CASE(unregistering_waits_during_a_capture, "entries bare") {
    gpu_start(0);
    CUstream copying = gpu_stream();
    CUstream captured = gpu_stream();
    CUgraph graph = NULL;
    unsigned *host = counting(MIB, 0);
    void *device = gpu_allocate(MIB);
    OK(api.cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    check_unregistering_waits(host, device, copying, 5);
    OK(api.cuStreamEndCapture(captured, &graph));
}

static void *unregister_or_retain(void *index) {
    static atomic_bool done;
    CUcontext context = NULL;
    while (index && !done) {
        OK(api.cuDevicePrimaryCtxRetain(&context, 0));
        OK(api.cuDevicePrimaryCtxRelease(0));
    }
    if (index)
        return NULL;
    OK(api.cuCtxSetCurrent(gpu_context));
    unsigned *host = counting(MIB, 0);
    void *device = gpu_allocate(MIB);
    CUstream stream = gpu_stream();
    for (unsigned value = 1; value <= 500; value++)
        check_unregistering_waits(host, device, stream, value);
    done = true;
    return NULL;
}

CASE(unregistering_waits_while_another_thread_retains_the_context, "sanitized bare") {
    gpu_start(0);
    run_in_threads(2, unregister_or_retain);
}
