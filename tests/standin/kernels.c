#include "tests/standin/kernels.h"

#include "shim/base/image.h"
#include "tests/kernels.h"
#include "tests/standin/memory.h"

#include <link.h>
#include <stdio.h>

static bool can_use(const Work *work, const void *start, size_t bytes) {
    if (!sticky_error && !memory_reachable(span_of(start, bytes), work->stream->context->device))
        sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    return !sticky_error;
}

static void *argument(const Work *work, size_t offset) {
    void *value = NULL;
    memcpy(&value, work->arguments + offset, sizeof value);
    return value;
}

static bool add_one_at(const Work *work, size_t offset) {
    unsigned *words = argument(work, offset);
    unsigned number = (unsigned)(uintptr_t)argument(work, offset + 8);
    if (can_use(work, words, number * sizeof *words))
        for (unsigned i = 0; i < number; i++)
            words[i]++;
    return true;
}

static bool add_one(Work *work) {
    return add_one_at(work, 0);
}

static bool add_one_in(Work *work) {
    return add_one_at(work, offsetof(Bundle, words));
}

static bool chase(Work *work) {
    uint64_t total = 0;
    for (const Node *node = argument(work, 0);
         node && can_use(work, node, sizeof *node) && can_use(work, node->value, sizeof total);
         node = node->next)
        total += *node->value;
    if (can_use(work, argument(work, 8), sizeof total))
        *(uint64_t *)argument(work, 8) = total;
    return true;
}

static bool wait_for(Work *work) {
    volatile unsigned *flag = argument(work, 0);
    return !can_use(work, argument(work, 0), sizeof *flag) || *flag;
}

static bool ignore(Work *work) {
    (void)work;
    return true;
}

static int note_bias(struct dl_phdr_info *info, size_t size, void *bias) {
    (void)size;
    *(uintptr_t *)bias = info->dlpi_addr;
    return 1;
}

/* GCC also compiles each region for the host: main$_omp_fn$0 is main._omp_fn.0 there. */
static void *host_version(const char *kernel) {
    static Image program;
    if (!program.bytes && !image_open(&program, "/proc/self/exe"))
        misuse("cannot read the program");
    char name[128];
    snprintf(name, sizeof name, "%s", kernel);
    for (char *at = name; (at = strchr(at, '$'));)
        *at = '.';
    uintptr_t bias = 0;
    dl_iterate_phdr(note_bias, &bias);
    const Elf64_Shdr *table = image_section(&program, ".symtab");
    const Elf64_Sym *symbols = (const void *)(program.bytes + table->sh_offset);
    const char *names = program.bytes + program.sections[table->sh_link].sh_offset;
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
        if (!strcmp(names + symbols[i].st_name, name))
            return (void *)(bias + symbols[i].st_value);
    misuse("the program has no host version of %s", kernel);
}

/* It runs on the stand-in's device memory, so a missing or stale copy gives a wrong result. */
static bool run_region(Work *work) {
    run_on_driver_thread(host_version(work->kernel->name), argument(work, 0));
    return true;
}

const KernelType *kernels_type(const char *name) {
    static const KernelType region = {"", run_region, {8}};
    static const KernelType types[] = {
        {"add_one", add_one, {8, 4}},  {"add_one_in", add_one_in, {sizeof(Bundle)}},
        {"chase", chase, {8, 8}},      {"wait_for", wait_for, {8}},
        {"ignore", ignore, {8, 8, 8}}, {"ignore_wide", ignore, {WIDE_ARGUMENT_BYTES}},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!strcmp(name, types[i].name))
            return &types[i];
    return &region;
}
