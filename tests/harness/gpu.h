/* A program's view of the driver, real or stand-in. Tests and benchmarks share it. */
#pragma once

#include "shim/base/common.h"
#include "tests/kernels.h"
#include "tests/standin/standin.h"

PRINTF_LIKE(3) _Noreturn void fail_at(const char *file, int line, const char *format, ...);

#define CHECK(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", #condition))

void check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected);
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define OK(call) CHECK_EQUAL(call, CUDA_SUCCESS)

typedef struct {
#define CALL(name, version_suffix, stream_suffix, version, parameters) CUresult(*name) parameters;
#include "tests/harness/api.def"
#undef CALL
} Api;

extern Api api;

/* Fills `api` in the way that TEST_ENTRY names: linked, dlsym (as libgomp does), runtime (as the
 * CUDA runtime does), or per-thread (the same, for per-thread default streams). */
void gpu_load(void);

/* Also starts CUDA, makes the primary context of `device` current, and loads the kernels. */
void gpu_start(CUdevice device);

extern CUcontext gpu_context;
extern CUmodule gpu_module;

CUfunction gpu_kernel(const char *name);
CUstream gpu_stream(void);
void *gpu_allocate(size_t bytes);

CUresult gpu_launch(CUfunction kernel, size_t threads, CUstream stream, void **arguments);

/* Queues the add_one kernel. */
void gpu_add_one(void *words, size_t count, CUstream stream);

/* The driver's own function, past every hook; or null. */
void *gpu_unhooked(const char *name);
