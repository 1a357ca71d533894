#include "tests/standin/kernels.h"

#include "shim/launch/stream_value_kernel.h"
#include "tests/kernels.h"
#include "tests/standin/memory.h"
#include "tests/standin/regions.h"

/* The first part of the range. It is empty after a fault. */
static View use(const Work *work, const void *start, size_t bytes) {
    View view = sticky_error
                    ? (View){0}
                    : memory_view_for_kernel(span_of(start, bytes), work->stream->context->device);
    if (!view.bytes && !sticky_error)
        sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    return view.bytes ? view : (View){0};
}

/* After a fault every word is this one, which is zero when it is read. */
static void *word_at(const Work *work, const void *address, size_t bytes) {
    static uint64_t nowhere;
    char *word = use(work, address, bytes).bytes;
    nowhere = 0;
    return word ? (void *)word : &nowhere;
}

static void *pointer_at(const Work *work, const void *address) {
    return *(void **)word_at(work, address, sizeof(void *));
}

static void *argument(const Work *work, size_t offset) {
    void *value = NULL;
    memcpy(&value, work->arguments + offset, sizeof value);
    return value;
}

static void add_one_to(const Work *work, const char *words, unsigned number) {
    const char *end = words + number * sizeof(unsigned);
    for (View view; words < end && (view = use(work, words, (size_t)(end - words))).size;
         words += view.size)
        for (size_t i = 0; i < view.size / sizeof(unsigned); i++)
            ((unsigned *)(void *)view.bytes)[i]++;
}

static bool add_one_at(const Work *work, size_t offset) {
    add_one_to(work, argument(work, offset), (unsigned)(uintptr_t)argument(work, offset + 8));
    return true;
}

static bool add_one(Work *work) {
    return add_one_at(work, 0);
}

static bool add_one_in(Work *work) {
    return add_one_at(work, offsetof(Bundle, words));
}

static bool add_one_to_rows(Work *work) {
    const Matrix *matrix = argument(work, 0);
    char **rows = pointer_at(work, &matrix->rows);
    unsigned row_count = *(unsigned *)word_at(work, &matrix->row_count, sizeof(unsigned));
    unsigned width = *(unsigned *)word_at(work, &matrix->width, sizeof(unsigned));
    for (unsigned row = 0; row < row_count; row++)
        add_one_to(work, pointer_at(work, rows + row), width);
    return true;
}

static bool chase(Work *work) {
    uint64_t total = 0;
    for (const Node *node = argument(work, 0); node; node = pointer_at(work, &node->next))
        total += *(uint64_t *)word_at(work, pointer_at(work, &node->value), sizeof total);
    *(uint64_t *)word_at(work, argument(work, 8), sizeof total) = total;
    return true;
}

static bool wait_for(Work *work) {
    return *(volatile unsigned *)word_at(work, argument(work, 0), sizeof(unsigned)) || sticky_error;
}

/* The shim's own kernel, which the stream's operations on values run too. */
bool kernels_stream_value(Work *work) {
    uint64_t how = (uintptr_t)argument(work, 16);
    size_t size = how & STREAM_VALUE_WIDE ? sizeof(uint64_t) : sizeof(uint32_t);
    uint64_t value = (uintptr_t)argument(work, 8);
    uint64_t seen = 0;
    void *word = word_at(work, argument(work, 0), size);
    memcpy(&seen, word, size);
    size_t unused_bits = 64 - 8 * size;
    switch (sticky_error ? STREAM_VALUE_WRITE : how & ~(uint64_t)STREAM_VALUE_WIDE) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)((seen - value) << unused_bits) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == value;
    case CU_STREAM_WAIT_VALUE_AND:
        return seen & value;
    case CU_STREAM_WAIT_VALUE_NOR:
        return ~(seen | value) << unused_bits;
    default:
        memcpy(word, &value, size);
        return true;
    }
}

void kernels_merge(char *to, const char *after, const char *before, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        if (after[i] != before[i])
            to[i] = after[i];
}

/* The shim's own kernel. */
static bool merge_changes(Work *work) {
    size_t bytes = (size_t)argument(work, 16);
    char *to = use(work, argument(work, 0), bytes).bytes;
    const char *after = use(work, argument(work, 8), 2 * bytes).bytes;
    if (to && after)
        kernels_merge(to, after, after + bytes, bytes);
    return true;
}

static bool ignore(Work *work) {
    (void)work;
    return true;
}

const KernelType *kernels_type(const char *name) {
    static const KernelType region = {"", regions_run, {8}};
    static const KernelType llvm_region = {"", regions_run, {[0 ... REGION_WORDS] = 8}};
    static const KernelType types[] = {
        {"add_one", add_one, {8, 4}},
        {"add_one_in", add_one_in, {sizeof(Bundle)}},
        {"add_one_to_rows", add_one_to_rows, {8}},
        {"umshim_merge_changes", merge_changes, {8, 8, 8}},
        {STREAM_VALUE_KERNEL, kernels_stream_value, {8, 8, 8}},
        {"chase", chase, {8, 8}},
        {"wait_for", wait_for, {8}},
        {"ignore", ignore, {8, 8, 8}},
        {"ignore_wide", ignore, {WIDE_ARGUMENT_BYTES}},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!strcmp(name, types[i].name))
            return &types[i];
    return starts_with(name, REGION_OF_LLVM) ? &llvm_region : &region;
}
