/* For cases that put the shim's assumptions about managed memory to the driver itself. On hardware,
 * one that fails names an assumption that is wrong. */
#pragma once

#include "tests/harness/whereabouts.h"

#include <fcntl.h>
#include <unistd.h>

#define BLOCK (2 * MIB)
#define BLOCK_WORDS (BLOCK / sizeof(unsigned))
#define BYTES (3 * BLOCK)
#define PATIENCE_SECONDS 120

#define DRIVER(name, ...) ((CUresult(*)(__VA_ARGS__))gpu_unhooked(#name))

/* Like the shim's, this context owns the memory and runs no kernels. */
static CUcontext owner;
static CUstream stream, owners_stream;
static unsigned *words;

static inline void *allocate(size_t bytes) {
    void *start = NULL;
    OK(api.cuCtxSetCurrent(owner));
#if UMSHIM_MANAGED
    OK(DRIVER(cuMemAllocManaged, void *, size_t, unsigned)(&start, bytes, CU_MEM_ATTACH_GLOBAL));
#endif
    OK(api.cuCtxSetCurrent(gpu_context));
    CHECK(start && bytes);
    return start;
}

static inline void release(void *start) {
    OK(api.cuCtxSetCurrent(owner));
    OK(api.cuMemFree(start));
    OK(api.cuCtxSetCurrent(gpu_context));
}

static inline unsigned *whole_blocks(void *start) {
    return (unsigned *)align_up((uintptr_t)start, BLOCK);
}

/* From here on `api` goes past the hooks, and `words` counts from 0 on the host. */
static inline void set_up_with_owner_on(CUdevice device) {
    alarm(PATIENCE_SECONDS);
    gpu_start(0);
#define CALL(name, version_suffix, ...) api.name = gpu_unhooked(#name version_suffix);
#include "tests/harness/api.def"
#undef CALL
    stream = gpu_stream();
    OK(api.cuCtxCreate(&owner, 0, device));
    OK(DRIVER(cuCtxSetLimit, int, size_t)(CU_LIMIT_STACK_SIZE, 0));
    owners_stream = gpu_stream();
    words = whole_blocks(allocate(BYTES + BLOCK));
    fill(words, BYTES, 0);
}

static inline void set_up(void) {
    set_up_with_owner_on(0);
}

static inline size_t bytes_present(const void *start, size_t bytes) {
    size_t page = (size_t)getpagesize();
    size_t total = 0;
    int page_table = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + bytes; at += page) {
        uint64_t entry = 0;
        CHECK_EQUAL(pread(page_table, &entry, sizeof entry, (off_t)(at / page * sizeof entry)),
                    sizeof entry);
        total += (entry >> 63) * page;
    }
    close(page_table);
    return total;
}

#define CHECK_PRESENT(start, bytes) CHECK_EQUAL(bytes_present(start, bytes), bytes)
#define CHECK_ABSENT(start, bytes) CHECK_EQUAL(bytes_present(start, bytes), 0)

static inline void send(const void *start, size_t bytes) {
    OK(api.cuMemPrefetchAsync(start, bytes, 0, stream));
    OK(api.cuStreamSynchronize(stream));
}

/* A launch returns before its kernel starts. */
static inline void let_it_spin(void) {
    CHECK_EQUAL(api.cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    usleep(100000);
}

static inline Gate spin(void) {
    Gate gate = gate_close(stream);
    let_it_spin();
    return gate;
}

static inline void stop_spinning(Gate gate) {
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    CHECK_EQUAL(*gate, 1);
}
