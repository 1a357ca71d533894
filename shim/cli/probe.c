#include "shim/cli/probe.h"

#include "cuda/driver.h"

#include <dlfcn.h>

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

static CUfunction kernel;

void *probe_call(const char *name) {
    return dlsym(dlopen(DRIVER_LIBRARY, RTLD_LAZY), name);
}

CUresult probe_start(CUdevice device) {
    __typeof__(cu.module_load) load = probe_call("cuModuleLoadData");
    CUcontext context = NULL;
    CUmodule module = NULL;
    CUresult error = cu.primary_retain(&context, device);
    error = error ? error : cu.context_push(context);
    error = error ? error : load(&module, kernel_source);
    return error ? error : cu.module_function(&kernel, module, "add_one");
}

CUresult probe_add_one(unsigned *words, unsigned count) {
    __typeof__(cu.launch) launch = probe_call("cuLaunchKernel");
    __typeof__(cu.context_synchronize) wait = probe_call("cuCtxSynchronize");
    CUresult error = launch(kernel, count / THREADS_PER_BLOCK + 1, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                            NULL, (void *[]){&words, &count}, NULL);
    return error ? error : wait();
}

void probe_fill(unsigned *words, unsigned count, unsigned first) {
    for (unsigned i = 0; i < count; i++)
        words[i] = first + i;
}

bool probe_counts_from(const unsigned *words, unsigned count, unsigned first) {
    for (unsigned i = 0; i < count; i++)
        if (words[i] != first + i)
            return false;
    return true;
}
