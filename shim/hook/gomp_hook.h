/* Defines hooks on libgomp. The block after the macro is the hook's body, and can use `original`.
 */
#pragma once

#include "shim/driver/session.h"
#include "shim/hook/hook.h"
#include "shim/hook/process.h"
#include "shim/offload/construct.h"

#define CLAUSE_PARAMETERS size_t count, void **addresses, size_t *sizes, unsigned short *kinds
#define CLAUSE_ARGUMENTS count, addresses, sizes, kinds
#define SPREAD(clauses) (clauses).count, (clauses).addresses, (clauses).sizes, (clauses).kinds

/* Any other runtime that has these names keeps its copies. */
static inline bool gomp_hook_applies(const void *original) {
    return process_active && option(OPTION_OPENACC) != OPENACC_COPY &&
           session_state <= SESSION_RUNNING && gomp_owns(original);
}

#define GOMP_ENTRY(result, give, name, parameters, arguments)                                      \
    DECLARE_HOOK(result, name, parameters, false);                                                 \
    static result name##_body(UNPARENTHESIZE parameters, __typeof__(name) *original);              \
    result name parameters {                                                                       \
        __typeof__(name) *original = hook_required_original(&name##_hook, CALLER());               \
        give gomp_hook_applies(original) ? name##_body(UNPARENTHESIZE arguments, original)         \
                                         : original arguments;                                     \
    }                                                                                              \
    static result name##_body(UNPARENTHESIZE parameters, __typeof__(name) *original)

#define GOMP_FUNCTION(result, name, parameters, arguments)                                         \
    GOMP_ENTRY(result, return, name, parameters, arguments)
#define GOMP_PROCEDURE(name, parameters, arguments) GOMP_ENTRY(void, , name, parameters, arguments)

#define GOMP_REGION_END(name)                                                                      \
    DECLARE_HOOK(void, name, (void), false);                                                       \
    void name(void) {                                                                              \
        data_regions_close(hook_required_original(&name##_hook, CALLER()));                        \
    }
