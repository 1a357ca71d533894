/* The heap outlives the program's contexts, a GPU fault and the driver's own exit. */
#include "tests/harness/cases.h"

#include <stdio.h>
#include <unistd.h>

static void check_survives(unsigned *words) {
    CHECK(counts_from(words, MIB, 42));
    CHECK_OWNED(words);
    gpu_start(0);
    check_kernel_reaches(words, MIB);
    free(words);
    free(counting(40 * MIB, 0));
    CHECK_EQUAL(umshim_trim(0), UMSHIM_OK);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
}

static unsigned *used_by_a_kernel(void) {
    gpu_start(0);
    unsigned *words = counting(MIB, 0);
    check_kernel_reaches(words, MIB);
    free(counting(40 * MIB, 0));
    umshim_trim(0); /* The shim now has an event in the program's context. */
    return words;
}

CASE(a_reset_frees_the_programs_memory_but_not_the_heap, "entries") {
    unsigned *words = used_by_a_kernel();
    void *device = gpu_allocate(256 * MIB);
    int type = 0;
    OK(api.cuDevicePrimaryCtxReset(0));
    CHECK(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device));
    check_survives(words);
}

CASE(the_heap_survives_the_last_release, "entries") {
    unsigned *words = used_by_a_kernel();
    OK(api.cuDevicePrimaryCtxRelease(0));
    check_survives(words);
}

CASE(the_heap_survives_a_destroyed_context, "entries") {
    CUcontext context = NULL;
    gpu_load();
    OK(api.cuInit(0));
    OK(api.cuCtxCreate(&context, 0, 0));
    OK(api.cuModuleLoadData(&gpu_module, KERNELS_PTX));
    unsigned *words = counting(MIB, 41);
    OK(gpu_launch(gpu_kernel("add_one"), MIB / 4, NULL, (void *[]){&words, &(unsigned){MIB / 4}}));
    OK(api.cuCtxSynchronize());
    OK(api.cuCtxDestroy(context));
    check_survives(words);
}

CASE_SAYING(the_heap_survives_a_gpu_fault, "UMSHIM_RETAIN=0", "illegal address") {
    unsigned *words = used_by_a_kernel();
    unsigned *large = counting(40 * MIB, 3);
    gpu_add_one((void *)8, 1, NULL);
    CHECK_EQUAL(api.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    umshim_set("log", "error");
    large = realloc(large, 100 * MIB);
    CHECK(large && counts_from(large, 40 * MIB, 3) && counts_from(words, MIB, 42));
    free(large);
    free(words);
    free(memset(malloc(200 * MIB), 1, 200 * MIB));
}

static unsigned *kept[3];

static void use_at_exit(size_t index) {
    if (!kept[index])
        return;
    CHECK(counts_from(kept[index], 40 * MIB, 9));
    free(kept[index]);
    for (size_t size = MIB; size <= 128 * MIB; size *= 128) {
        unsigned *fresh = malloc(size);
        fill(fresh, size, 1);
        CHECK(counts_from(fresh, size, 1));
        free(fresh);
    }
}

static void registered_before_cuda(void) {
    use_at_exit(0);
}

static void registered_after_cuda(void) {
    use_at_exit(1);
}

__attribute__((destructor)) static void destructor(void) {
    use_at_exit(2);
}

CASE_SAYING(exit_handlers_and_stdio_can_use_the_heap, "UMSHIM_RETAIN=0", "^flushed at exit$") {
    atexit(registered_before_cuda);
    gpu_start(0);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        kept[i] = counting(40 * MIB, 9);
    atexit(registered_after_cuda);
    FILE *late = fdopen(dup(STDERR_FILENO), "w");
    CHECK(late && !setvbuf(late, (char *)counting(MIB, 0), _IOFBF, MIB));
    fputs("flushed at exit\n", late);
}
