/* OpenMP's target constructs, as clang calls them. One that is deferred makes its call from inside
 * its task. */
#include "shim/hook/offload_hook.h"
#include "shim/offload/llvm/map_list.h"

static _Thread_local LlvmConstruct *current;

static bool applies(const void *original) {
    return offload_hook_applies(&llvm_runtime, original);
}

#define LLVM_PROCEDURE(name, parameters, arguments)                                                \
    OFFLOAD_ENTRY(applies, void, , name, parameters, arguments)

#define REQUIRES_SHARED_MEMORY 8
#define ENTRY_OF_REQUIREMENTS 16

/* Up to clang 18. */
LLVM_PROCEDURE(__tgt_register_requires, (int64_t requirements), (requirements)) {
    if (requirements & REQUIRES_SHARED_MEMORY)
        unified_begin(&llvm_runtime);
    original(requirements);
}

typedef struct {
    void *address, *name;
    size_t size;
    int32_t flags, data;
} OffloadEntry;

typedef struct {
    int32_t image_count;
    void *images;
    const OffloadEntry *entries, *entries_end;
} OffloadBinary;

LLVM_PROCEDURE(__tgt_register_lib, (OffloadBinary * binary), (binary)) {
    for (const OffloadEntry *each = binary->entries; each + 1 <= binary->entries_end; each++)
        if (each->flags == ENTRY_OF_REQUIREMENTS && each->data & REQUIRES_SHARED_MEMORY)
            unified_begin(&llvm_runtime);
    original(binary);
}

/* While a construct waits, its thread may run a task that has another. Returns the outer one. */
static LlvmConstruct *begin(LlvmConstruct *construct, int64_t device) {
    construct->kept = construct->given;
    bool on_gpu = llvm_runtime.openmp_site((int)device, &construct->base.site);
    if (on_gpu)
        map_list_prepare(construct);
    LlvmConstruct *outer = current;
    current = on_gpu ? construct : NULL;
    return outer;
}

static void end(LlvmConstruct *construct, LlvmConstruct *outer) {
    current = outer;
    map_list_finish(construct);
}

/* More follows it. */
typedef struct {
    uint32_t version, count;
    MapList list;
} KernelArguments;

OFFLOAD_ENTRY(applies, int, return, __tgt_target_kernel,
              (void *location, int64_t device, int32_t teams, int32_t threads, void *region,
               KernelArguments *arguments),
              (location, device, teams, threads, region, arguments)) {
    LlvmConstruct construct = {{.kind = CONSTRUCT_COMPUTE}, arguments->count, arguments->list};
    LlvmConstruct *outer = begin(&construct, device);
    arguments->list = construct.kept;
    int result = original(location, device, teams, threads, region, arguments);
    arguments->list = construct.given;
    end(&construct, outer);
    return result;
}

#define DATA_ARGUMENTS(list)                                                                       \
    location, device, count, list bases, list begins, list sizes, list types, names, mappers

#define DATA_BODY(construct_kind, ...)                                                             \
    {                                                                                              \
        LlvmConstruct construct = {{.kind = construct_kind},                                       \
                                   (size_t)count,                                                  \
                                   {bases, begins, sizes, types, names, mappers}};                 \
        LlvmConstruct *outer = begin(&construct, device);                                          \
        original(DATA_ARGUMENTS(construct.kept.), ##__VA_ARGS__);                                  \
        end(&construct, outer);                                                                    \
    }

#define DATA_CONSTRUCT(step, kind)                                                                 \
    LLVM_PROCEDURE(__tgt_target_data_##step##_mapper, (LLVM_DATA_PARAMETERS), (DATA_ARGUMENTS()))  \
    DATA_BODY(kind)                                                                                \
    LLVM_PROCEDURE(__tgt_target_data_##step##_nowait_mapper,                                       \
                   (LLVM_DATA_PARAMETERS, int32_t waits, void *list, int32_t more, void *others),  \
                   (DATA_ARGUMENTS(), waits, list, more, others))                                  \
    DATA_BODY(kind, waits, list, more, others)

DATA_CONSTRUCT(begin, CONSTRUCT_ENTER)
DATA_CONSTRUCT(end, CONSTRUCT_EXIT)
DATA_CONSTRUCT(update, CONSTRUCT_UPDATE)

LLVM_PROCEDURE(__tgt_push_mapper_component,
               (void *mapper, void *base, void *begin, size_t size, uint64_t type, void *name),
               (mapper, base, begin, size, type, name)) {
    MapEntry entry = {base, begin, size, type};
    if (current)
        map_list_rewrite_added(current, &entry);
    original(mapper, entry.base, entry.begin, entry.size, entry.type, name);
}
