/* Defines hooks on libgomp. */
#pragma once

#include "shim/hook/offload_hook.h"
#include "shim/offload/gomp/construct.h"

#define CLAUSE_PARAMETERS size_t count, void **addresses, size_t *sizes, unsigned short *kinds
#define CLAUSE_ARGUMENTS count, addresses, sizes, kinds
#define SPREAD(clauses) (clauses).count, (clauses).addresses, (clauses).sizes, (clauses).kinds

static inline bool gomp_hook_applies(const void *original) {
    return offload_hook_applies(&gomp_runtime, original);
}

#define GOMP_FUNCTION(result, name, parameters, arguments)                                         \
    OFFLOAD_ENTRY(gomp_hook_applies, result, return, name, parameters, arguments)
#define GOMP_PROCEDURE(name, parameters, arguments)                                                \
    OFFLOAD_ENTRY(gomp_hook_applies, void, , name, parameters, arguments)

#define GOMP_REGION_END(name)                                                                      \
    DECLARE_HOOK(void, name, (void), false);                                                       \
    void name(void) {                                                                              \
        data_regions_close();                                                                      \
        ((void (*)(void))hook_original(&name##_hook, CALLER()))();                                 \
    }
