#include "shim/cli/self_test.h"

#include "cuda/driver.h"
#include "shim/api/umshim.h"
#include "shim/base/next.h"
#include "shim/base/options.h"
#include "shim/base/units.h"
#include "shim/heap/arena.h"
#include "shim/kinds/choice.h"

#include <stdio.h>

#define THREADS_PER_BLOCK 256U

static const char kernel_source[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry add_one(.param .u64 words, .param .u32 count) {\n"
    "  .reg .u32 i, n, v; .reg .u64 p; .reg .pred past;\n"
    "  mov.u32 i, %ctaid.x; mov.u32 n, %ntid.x; mov.u32 v, %tid.x;\n"
    "  mad.lo.u32 i, i, n, v; ld.param.u32 n, [count];\n"
    "  setp.ge.u32 past, i, n; @past ret;\n"
    "  ld.param.u64 p, [words]; mad.wide.u32 p, i, 4, p;\n"
    "  ld.u32 v, [p]; add.u32 v, v, 1; st.u32 [p], v; ret;\n}\n";

/* Through the hooks, as a program's calls go. */
static void *driver_call(const char *name) {
    return dlsym(dlopen(DRIVER_LIBRARY, RTLD_LAZY), name);
}

static CUresult run_kernel(CUdevice device, unsigned *words, unsigned count) {
    CUresult (*load)(CUmodule *, const void *) = driver_call("cuModuleLoadData");
    CUresult (*find)(CUfunction *, CUmodule, const char *) = driver_call("cuModuleGetFunction");
    CUresult (*launch)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned, CUstream, void **, void **) = driver_call("cuLaunchKernel");
    CUcontext context = NULL;
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    void *arguments[] = {&words, &count};
    CUresult error = cu.primary_retain(&context, device);
    error = error ? error : cu.context_push(context);
    error = error ? error : load(&module, kernel_source);
    error = error ? error : find(&kernel, module, "add_one");
    error = error ? error
                  : launch(kernel, count / THREADS_PER_BLOCK + 1, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                           NULL, arguments, NULL);
    return error ? error : cu.context_synchronize();
}

static int check(const Gpus *gpus, unsigned *words, unsigned count) {
    const char *kind = kind_infos[chosen.kind].name;
    if (umshim_kind(words) != kind_infos[chosen.kind].api_value) {
        printf(SELF_TEST_LABEL "FAILED: malloc did not return %s memory\n", kind);
        Option limit = kind_is(chosen.kind, PAGE_LOCKED) ? OPTION_PIN_LIMIT : OPTION_LIMIT;
        if (option(limit) <= ARENA_CHUNK_CAPACITY + 2 * GRANULE)
            printf("%*s" OPTION_PREFIX "%s is %s, too low for the first block; try 1G\n",
                   (int)strlen(SELF_TEST_LABEL), "", option_infos[limit].name,
                   units_format(option(limit)).text);
        return EXIT_FAILURE;
    }
    for (unsigned i = 0; i < count; i++)
        words[i] = i;
    CUresult error = run_kernel(gpus_own_device(gpus), words, count);
    unsigned right = 0;
    while (!error && right < count && words[right] == right + 1)
        right++;
    if (right < count)
        printf(SELF_TEST_LABEL "FAILED: a kernel on %s memory gave %s\n", kind,
               error ? driver_error_name(error) : "a wrong result");
    else
        printf(SELF_TEST_LABEL "passed: a kernel read and wrote %s memory from malloc\n", kind);
    return right < count ? EXIT_FAILURE : EXIT_SUCCESS;
}

int self_test_run(void) {
    Gpus gpus;
    ErrorText obstacle = {"the library was not loaded"};
    CUresult (*init)(unsigned) = umshim_active() ? driver_call("cuInit") : NULL;
    if (!init || init(0) || !gpus_start(&gpus, &obstacle) || !choice_make(&gpus, &obstacle)) {
        printf(SELF_TEST_LABEL "FAILED: %s\n", obstacle.text);
        return EXIT_FAILURE;
    }
    /* The test stays small, whatever sizes the job is set to take. */
    umshim_set("threshold", "");
    umshim_set("max_size", "");
    unsigned *words = malloc(MIB);
    int status = check(&gpus, words, MIB / sizeof *words);
    free(words);
    return status;
}
