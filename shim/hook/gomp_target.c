/* OpenMP's target constructs, as GCC calls them. */
#include "shim/hook/gomp_hook.h"
#include "shim/offload/gomp/requirement.h"

#define TASK_HAS_DEPENDENCES 8

/* With everything shared, a data construct has no more to do than it has on the host. */
static bool is_wanted(GompConstruct *construct, int *device) {
    bool on_gpu = gomp_runtime.openmp_site(*device, &construct->base.site);
    if (!share_is_total())
        return on_gpu;
    bool names_gpu = (unsigned)construct->base.site.device < (unsigned)gomp.omp_get_num_devices();
    on_gpu = names_gpu && construct->base.kind == CONSTRUCT_COMPUTE &&
             requirement_allows_gpu(&construct->given) && on_gpu;
    if (names_gpu && !on_gpu)
        *device = GOMP_ON_HOST;
    return on_gpu;
}

GOMP_PROCEDURE(GOMP_offload_register_ver,
               (unsigned version, void *const *host_table, int type, void *image),
               (version, host_table, type, image)) {
    if (type == ACC_DEVICE_NVIDIA)
        requirement_take_over(version, host_table, image);
    original(version, host_table, type, image);
}

/* The tasks that come first may set its pointers or map its data. */
static void prepare_after(GompConstruct *construct, void **depend) {
    if (depend)
        gomp.GOMP_taskwait_depend(depend);
    construct_prepare(construct);
}

/* libgomp never defers a kernel on these GPUs, so it would wait here as well. */
GOMP_PROCEDURE(GOMP_target_ext,
               (int device, void (*function)(void *), CLAUSE_PARAMETERS, unsigned flags,
                void **depend, void **launch),
               (device, function, CLAUSE_ARGUMENTS, flags, depend, launch)) {
    GompConstruct construct = construct_of(CONSTRUCT_COMPUTE, (Clauses){CLAUSE_ARGUMENTS});
    if (is_wanted(&construct, &device))
        prepare_after(&construct, depend);
    original(device, function, SPREAD(construct.kept), flags, depend, launch);
    construct_finish(&construct);
}

DECLARE_HOOK(void, GOMP_target_data_ext, (int device, CLAUSE_PARAMETERS), false);
void GOMP_target_data_ext(int device, CLAUSE_PARAMETERS) {
    __typeof__(GOMP_target_data_ext) *original =
        hook_original(&GOMP_target_data_ext_hook, CALLER());
    GompConstruct construct = construct_of(CONSTRUCT_REGION, (Clauses){CLAUSE_ARGUMENTS});
    data_regions_open();
    if (gomp_hook_applies(original) && is_wanted(&construct, &device))
        construct_prepare(&construct);
    original(device, SPREAD(construct.kept));
    construct_finish(&construct);
}

GOMP_REGION_END(GOMP_target_end_data)

typedef struct {
    GompConstruct construct;
    void (*original)(int device, CLAUSE_PARAMETERS, unsigned flags, void **depend);
    unsigned flags;
} DataTask;

static void run_now(DataTask *task, void **depend) {
    prepare_after(&task->construct, depend);
    task->original(task->construct.base.site.device, SPREAD(task->construct.kept),
                   task->flags & ~(unsigned)OPENMP_NOWAIT, NULL);
    construct_finish(&task->construct);
}

static void run_task(void *task) {
    run_now(task, NULL);
}

/* The clauses follow it, since the program's lists are gone by the time that it runs. */
static void copy_task(void *room, void *task) {
    DataTask *copy = memcpy(room, task, sizeof *copy);
    Clauses *list = &copy->construct.given;
    list->addresses = memcpy(copy + 1, list->addresses, list->count * sizeof(void *));
    list->sizes = memcpy(list->addresses + list->count, list->sizes, list->count * sizeof(size_t));
    list->kinds = memcpy(list->sizes + list->count, list->kinds, list->count * sizeof(short));
    copy->construct.kept = *list;
}

static void run_data_construct(DataTask *task, void **depend) {
    size_t bytes = sizeof *task + task->construct.given.count * 3 * sizeof(void *);
    if (depend && task->flags & OPENMP_NOWAIT)
        gomp.GOMP_task(run_task, task, copy_task, (long)bytes, _Alignof(DataTask), true,
                       TASK_HAS_DEPENDENCES, depend, 0, NULL);
    else
        run_now(task, depend);
}

#define DATA_CONSTRUCT(name, kind)                                                                 \
    GOMP_PROCEDURE(name, (int device, CLAUSE_PARAMETERS, unsigned flags, void **depend),           \
                   (device, CLAUSE_ARGUMENTS, flags, depend)) {                                    \
        DataTask task = {construct_of(kind, (Clauses){CLAUSE_ARGUMENTS}), original, flags};        \
        if (is_wanted(&task.construct, &device))                                                   \
            run_data_construct(&task, depend);                                                     \
        else                                                                                       \
            original(device, CLAUSE_ARGUMENTS, flags, depend);                                     \
    }

DATA_CONSTRUCT(GOMP_target_enter_exit_data,
               flags &OPENMP_EXIT_DATA ? CONSTRUCT_EXIT : CONSTRUCT_ENTER)
DATA_CONSTRUCT(GOMP_target_update_ext, CONSTRUCT_UPDATE)
