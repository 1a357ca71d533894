/* tests/suites/faults.sh runs this again and again, with one driver call after another failing. */
#include "tests/harness/cases.h"

/* The small one first: a kernel that cannot reach it faults, which loses what is on the GPU. */
static size_t sizes[] = {3000, 100 * KIB, 29 * MIB};

/* The program's own calls may be the ones that fail, so it goes on regardless. */
static void use_gpu(unsigned *words, size_t bytes, void *device, CUfunction kernel) {
    unsigned *spare = words + bytes / sizeof *words - 1;
    /* Enough turns for the last word to be borrowed, held at home, and cut out of its piece. */
    for (int turn = 0; turn < 4; turn++) {
        unsigned count = 1;
        unsigned before = ++*spare;
        bool launched = (turn || (!api.cuMemcpyHtoDAsync(device, words, bytes - 4, NULL) &&
                                  !api.cuMemcpyDtoHAsync(words, device, bytes - 4, NULL))) &&
                        !gpu_launch(kernel, 1, NULL, (void *[]){&spare, &count});
        CUresult error = api.cuCtxSynchronize();
        for (int tries = 0; error && tries < 3; tries++)
            error = api.cuCtxSynchronize();
        if (!error)
            CHECK_EQUAL(*spare, before + launched);
    }
}

CASE(the_heap_keeps_its_data, "standin UMSHIM_RETAIN=0 UMSHIM_LOG=off") {
    unsigned *blocks[COUNT_OF(sizes)];
    CUfunction kernel = NULL;
    void *device = NULL;
    unsigned *early = malloc(MIB);
    CHECK(early);
    if (expected_kind() == UMSHIM_KIND_MIGRATING)
        sizes[2] = 5 * MIB; /* It has a block of its own at that size. */
    if (!getenv("STANDIN_FAIL_CALL"))
        CHECK_OWNED(early);
    fill(early, MIB, 9);
    gpu_load();
    bool usable = !api.cuInit(0) && !api.cuDevicePrimaryCtxRetain(&gpu_context, 0) &&
                  !api.cuCtxSetCurrent(gpu_context) &&
                  !api.cuModuleLoadData(&gpu_module, KERNELS_PTX) &&
                  !api.cuModuleGetFunction(&kernel, gpu_module, "add_one") &&
                  !api.cuMemAlloc(&device, 29 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK((blocks[i] = calloc(sizes[i], 1)));
        fill(blocks[i], sizes[i], 1);
        if (usable)
            use_gpu(blocks[i], sizes[i], device, kernel);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK((blocks[i] = realloc(blocks[i], 2 * sizes[i])) &&
              counts_from(blocks[i], sizes[i] - 4, 1));
        free(blocks[i]);
    }
    CHECK(counts_from(early, MIB, 9));
    free(early);
}

CASE_SAYING(a_failing_driver_is_named_once,
            "standin host STANDIN_FAIL_NAME=cuMemHost STANDIN_FAIL_ERROR=1",
            "cannot get .* memory: CUDA_ERROR_INVALID_VALUE") {
    for (int i = 0; i < 3; i++) {
        void *block = memset(malloc(MIB), 1, MIB);
        CHECK_NORMAL(block);
        free(block);
    }
    CHECK_EQUAL(umshim_counter("fallbacks"), 3);
}
