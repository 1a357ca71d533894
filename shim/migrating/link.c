#include "shim/migrating/link.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/migrating/handles.h"

/* Beside a running kernel the merge waits about 2 ms for its turn, so many go in one turn. */
#define SLOT_COUNT 16
#define SLOT_BYTES (2 * LINK_UNIT)
/* Up to this many runs of changed bytes, a copy for each is faster still. */
#define MOST_RUNS 512
#define THREADS_PER_BLOCK 256

/* `pair` holds the new bytes, then the old. There is a thread for each byte. */
static const char merge_source[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry umshim_merge_changes(.param .u64 to, .param .u64 pair, .param .u64 bytes) {\n"
    "  .reg .u32 i, n, t, after, before; .reg .u64 at, p, size; .reg .pred same;\n"
    "  mov.u32 i, %ctaid.x; mov.u32 n, %ntid.x; mov.u32 t, %tid.x;\n"
    "  mad.lo.u32 i, i, n, t; cvt.u64.u32 at, i;\n"
    "  ld.param.u64 p, [pair]; add.u64 p, p, at; ld.u8 after, [p];\n"
    "  ld.param.u64 size, [bytes]; add.u64 p, p, size; ld.u8 before, [p];\n"
    "  setp.eq.u32 same, after, before; @same ret;\n"
    "  ld.param.u64 p, [to]; add.u64 p, p, at; st.u8 [p], after; ret;\n}\n";

static CUstream stream;
static char *slots; /* pinned */
static size_t slots_used;

CUresult link_open(void) {
    CUresult error = stream ? CUDA_SUCCESS : cu.stream_create(&stream, CU_STREAM_NON_BLOCKING);
    if (error || slots)
        return error;
    return cu.host_allocate((void **)&slots, SLOT_COUNT * SLOT_BYTES, CU_MEMHOST_DEVICEMAP);
}

CUresult link_copy(uintptr_t to, uintptr_t from, size_t bytes) {
    return PERSIST(cu.copy_async(to, from, bytes, stream));
}

CUresult link_finish(void) {
    slots_used = 0;
    CUresult error = PERSIST(cu.stream_synchronize(stream));
    /* The copies may still be running, so neither side could be trusted. */
    if (error && !driver_error_lasts(error))
        log_fatal("cannot wait for the data on its way to or from the GPU: %s",
                  driver_error_name(error));
    return error;
}

static CUresult take_slot(char **slot) {
    CUresult error = slots_used == SLOT_COUNT ? link_finish() : CUDA_SUCCESS;
    *slot = slots + slots_used++ * SLOT_BYTES;
    return error;
}

CUresult link_write(uintptr_t to, const char *contents) {
    char *slot = NULL;
    CUresult error = take_slot(&slot);
    return error ? error : link_copy(to, (uintptr_t)memcpy(slot, contents, LINK_UNIT), LINK_UNIT);
}

/* At first need, since compiling it takes about 0.1 s, and few programs come here. Null on a full
 * GPU, or where the driver may not compile. */
static CUfunction merge_kernel(void) {
    static CUfunction merge;
    static bool tried;
    CUmodule module = NULL;
    if (!tried && (cu.module_load(&module, merge_source) ||
                   cu.module_function(&merge, module, "umshim_merge_changes")))
        merge = NULL;
    tried = true;
    return merge;
}

/* Moves `*start` to the next changed byte, and returns how many follow it. */
static size_t next_run(const char *pair, size_t *start) {
    while (*start < LINK_UNIT && pair[*start] == pair[LINK_UNIT + *start])
        ++*start;
    size_t end = *start;
    while (end < LINK_UNIT && pair[end] != pair[LINK_UNIT + end])
        end++;
    return end - *start;
}

CUresult link_write_changes(uintptr_t to, const char *contents, const char *before) {
    char *pair = NULL;
    CUresult error = take_slot(&pair);
    if (error)
        return error;
    memcpy(pair, contents, LINK_UNIT);
    memcpy(pair + LINK_UNIT, before, LINK_UNIT);
    size_t runs = 0;
    for (size_t at = 0, bytes = 0; runs <= MOST_RUNS && (bytes = next_run(pair, &at)); at += bytes)
        runs++;
    void *arguments[] = {&to, &pair, &(size_t){LINK_UNIT}};
    if (runs > MOST_RUNS && merge_kernel() &&
        !cu.launch(merge_kernel(), LINK_UNIT / THREADS_PER_BLOCK, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                   stream, arguments, NULL))
        return CUDA_SUCCESS;
    for (size_t at = 0, bytes = 0; !error && (bytes = next_run(pair, &at)); at += bytes)
        error = link_copy(to + at, (uintptr_t)pair + at, bytes);
    return error;
}

CUresult link_read(char *contents, uintptr_t from) {
    char *slot = NULL;
    CUresult error = take_slot(&slot);
    if (!error && !(error = link_copy((uintptr_t)slot, from, LINK_UNIT)) &&
        !(error = link_finish()))
        memcpy(contents, slot, LINK_UNIT);
    return error;
}
