#include "tests/harness/gpu.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define THREADS_PER_BLOCK 256
#define PER_THREAD_FLAG 2
#define PER_THREAD_SINCE 7000

Api api;
CUcontext gpu_context;
CUmodule gpu_module;

static CUfunction add_one;

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: failed: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected) {
    if (actual != expected)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
}

static void *driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    CHECK(library);
    return library;
}

void *gpu_unhooked(const char *name) {
    void *(*glibc_dlsym)(void *, const char *) =
        dlvsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym", "GLIBC_2.34");
    return glibc_dlsym(driver(), name);
}

static void *resolve_as_runtime(const char *name, int version, uint64_t flags) {
    static CUresult (*resolver)(const char *, void **, int, uint64_t);
    void *function = NULL;
    if (!resolver) {
        CUresult (*first)(const char *, void **, int, uint64_t, int *) =
            dlsym(driver(), "cuGetProcAddress_v2");
        OK(first("", &function, 0, 0, NULL));
        OK(first("cuGetProcAddress", &function, 11030, 0, NULL));
        resolver = function;
    }
    return resolver(name, &function, version, flags) ? NULL : function;
}

static void *resolve(const char *name, const char *export, bool has_stream, int version) {
    const char *entry = getenv("TEST_ENTRY");
    if (!entry || !strcmp(entry, "dlsym"))
        return dlsym(driver(), export);
    if (!strcmp(entry, "linked"))
        return dlsym(RTLD_DEFAULT, export);
    if (!strcmp(entry, "per-thread") && has_stream)
        return resolve_as_runtime(name, version < PER_THREAD_SINCE ? PER_THREAD_SINCE : version,
                                  PER_THREAD_FLAG);
    return resolve_as_runtime(name, version, 0);
}

void gpu_load(void) {
#define CALL(name, version_suffix, stream_suffix, version, parameters)                             \
    api.name = resolve(#name, #name version_suffix, sizeof(stream_suffix) > 1, version);
#include "tests/harness/api.def"
#undef CALL
}

void gpu_start(CUdevice device) {
    gpu_load();
    OK(api.cuInit(0));
    OK(api.cuDevicePrimaryCtxRetain(&gpu_context, device));
    OK(api.cuCtxSetCurrent(gpu_context));
    OK(api.cuModuleLoadData(&gpu_module, KERNELS_PTX));
    add_one = gpu_kernel("add_one");
}

CUfunction gpu_kernel(const char *name) {
    CUfunction kernel = NULL;
    OK(api.cuModuleGetFunction(&kernel, gpu_module, name));
    return kernel;
}

CUstream gpu_stream(void) {
    CUstream stream = NULL;
    OK(api.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void *gpu_allocate(size_t bytes) {
    void *pointer = NULL;
    OK(api.cuMemAlloc(&pointer, bytes));
    return pointer;
}

CUresult gpu_launch(CUfunction kernel, size_t threads, CUstream stream, void **arguments) {
    unsigned block = (unsigned)size_min(threads, THREADS_PER_BLOCK);
    return api.cuLaunchKernel(kernel, (unsigned)((threads + block - 1) / block), 1, 1, block, 1, 1,
                              0, stream, arguments, NULL);
}

void gpu_add_one(void *words, size_t count, CUstream stream) {
    OK(gpu_launch(add_one, count, stream, (void *[]){&words, &(unsigned){(unsigned)count}}));
}
