/* OpenACC's constructs, as GCC calls them. */
#include "shim/base/log.h"
#include "shim/hook/gomp_hook.h"
#include "shim/offload/gomp/clause.h"

#include <stdarg.h>

/* A compute construct's variadic tail is a list of tags, each with its operands. */
#define TAG_CODE(tag) ((tag) >> 28)
#define TAG_OPERAND(tag) ((tag)&0xffffU)
#define TAG_OPERAND_FOLLOWS 0xffffU
enum { TAG_DIMENSIONS = 1, TAG_ASYNC = 2, TAG_WAIT = 3 };

/* Three dimensions, a queue, their tags and the end. */
#define TAIL_WORDS 8
#define SPREAD_TAIL(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]

/* The flags are passed inverted. The lowest two say that an if or a self clause keeps the construct
 * on the host. */
static bool runs_on_device(int flags) {
    return (flags & 3) == 3;
}

/* C cannot pass a variadic list on, so the waits are made here, ahead of the construct. */
static void wait_for_queues(int flags, int async, int count, va_list *queues, const void *caller) {
    static Hook wait_hook = {.name = "GOACC_wait"};
    void (*wait)(int async, int count, ...) = count ? hook_original(&wait_hook, caller) : NULL;
    for (int i = 0; i < count; i++) {
        int queue = va_arg(*queues, int);
        if (runs_on_device(flags))
            wait(async, 1, queue);
    }
}

static void begin(GompConstruct *construct, const void *original, int flags, int async) {
    if (runs_on_device(flags) && gomp_hook_applies(original) &&
        gomp_openacc_site(async, &construct->base.site))
        construct_prepare(construct);
}

/* Copies all of the tail but its waits. Returns the queue. */
static int read_tail(int flags, va_list *tail, unsigned words[TAIL_WORDS], const void *caller) {
    int async = ASYNC_NONE;
    size_t count = 0;
    for (unsigned tag = 0; (tag = va_arg(*tail, unsigned));) {
        if (TAG_CODE(tag) == TAG_WAIT) {
            wait_for_queues(flags, async, (short)TAG_OPERAND(tag), tail, caller);
            continue;
        }
        bool is_async = TAG_CODE(tag) == TAG_ASYNC;
        size_t operands = is_async ? TAG_OPERAND(tag) == TAG_OPERAND_FOLLOWS
                                   : (size_t)__builtin_popcount(TAG_OPERAND(tag));
        if (count + operands + 2 > TAIL_WORDS)
            log_fatal("an OpenACC construct has launch options that this version does not know");
        words[count++] = tag;
        for (size_t i = 0; i < operands; i++)
            words[count++] = va_arg(*tail, unsigned);
        if (is_async)
            async = (int)(operands ? words[count - 1] : TAG_OPERAND(tag));
    }
    return async;
}

DECLARE_HOOK(void, GOACC_parallel_keyed,
             (int flags, void (*function)(void *), CLAUSE_PARAMETERS, ...), false);
void GOACC_parallel_keyed(int flags, void (*function)(void *), CLAUSE_PARAMETERS, ...) {
    __typeof__(GOACC_parallel_keyed) *original =
        hook_original(&GOACC_parallel_keyed_hook, CALLER());
    unsigned words[TAIL_WORDS] = {0};
    va_list tail;
    va_start(tail, kinds);
    int async = read_tail(flags, &tail, words, CALLER());
    va_end(tail);

    GompConstruct construct = construct_of(CONSTRUCT_COMPUTE, (Clauses){CLAUSE_ARGUMENTS});
    begin(&construct, original, flags, async);
    original(flags, function, SPREAD(construct.kept), SPREAD_TAIL(words));
    construct_finish(&construct);
}

DECLARE_HOOK(void, GOACC_data_start, (int flags, CLAUSE_PARAMETERS), false);
void GOACC_data_start(int flags, CLAUSE_PARAMETERS) {
    __typeof__(GOACC_data_start) *original = hook_original(&GOACC_data_start_hook, CALLER());
    GompConstruct construct = construct_of(CONSTRUCT_REGION, (Clauses){CLAUSE_ARGUMENTS});
    data_regions_open();
    begin(&construct, original, flags, ASYNC_NONE);
    original(flags, SPREAD(construct.kept));
    construct_finish(&construct);
}

GOMP_REGION_END(GOACC_data_end)

typedef void DataCall(int flags, CLAUSE_PARAMETERS, int async, int wait_count, ...);

static void run_data_construct(DataCall *original, GompConstruct construct, int flags, int async) {
    begin(&construct, original, flags, async);
    original(flags, SPREAD(construct.kept), async, 0);
    construct_finish(&construct);
}

#define DATA_CONSTRUCT(name, kind)                                                                 \
    DECLARE_HOOK(void, name, (int flags, CLAUSE_PARAMETERS, int async, int wait_count, ...),       \
                 false);                                                                           \
    void name(int flags, CLAUSE_PARAMETERS, int async, int wait_count, ...) {                      \
        DataCall *original = hook_original(&name##_hook, CALLER());                                \
        va_list queues;                                                                            \
        va_start(queues, wait_count);                                                              \
        wait_for_queues(flags, async, wait_count, &queues, CALLER());                              \
        va_end(queues);                                                                            \
        Clauses given = {CLAUSE_ARGUMENTS};                                                        \
        run_data_construct(original, construct_of(kind, given), flags, async);                     \
    }

/* Before GCC 12 one function served both, and the first plain clause told which. */
static ConstructKind direction_of(const Clauses *clauses) {
    for (size_t i = 0; i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        if (clause.kind == MAP_FROM || clause.kind == MAP_RELEASE || clause.kind == MAP_DELETE ||
            clause.kind == MAP_DETACH)
            return CONSTRUCT_EXIT;
    }
    return CONSTRUCT_ENTER;
}

DATA_CONSTRUCT(GOACC_enter_data, CONSTRUCT_ENTER)
DATA_CONSTRUCT(GOACC_exit_data, CONSTRUCT_EXIT)
DATA_CONSTRUCT(GOACC_enter_exit_data, direction_of(&given))
DATA_CONSTRUCT(GOACC_update, CONSTRUCT_UPDATE)

/* It is called at both ends of the directive's scope. */
GOMP_PROCEDURE(GOACC_declare, (int flags, CLAUSE_PARAMETERS), (flags, CLAUSE_ARGUMENTS)) {
    Clauses given = {CLAUSE_ARGUMENTS};
    GompConstruct construct = construct_of(direction_of(&given), given);
    begin(&construct, original, flags, ASYNC_NONE);
    original(flags, SPREAD(construct.kept));
    construct_finish(&construct);
}
