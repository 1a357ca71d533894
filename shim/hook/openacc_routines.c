/* OpenACC's data routines. libgomp's Fortran forms call these. */
#include "cuda/memory.h"
#include "shim/blocks/block_map.h"
#include "shim/driver/fence.h"
#include "shim/hook/gomp_hook.h"
#include "shim/hostmem/address_kind.h"

/* Treats the routine as a construct of one clause. Returns whether that left nothing to do. */
static bool absorbed(ConstructKind kind, void *address, size_t size, unsigned short map,
                     int async) {
    Construct construct = construct_of(kind, (Clauses){1, &address, &size, &map});
    if (!construct_is_candidate(&construct.given) || !gomp_openacc_site(async, &construct.site))
        return false;
    construct_rewrite(&construct);
    construct_finish(&construct);
    return construct.kept.count == 0;
}

#define ENTER_ROUTINE(name, map)                                                                   \
    GOMP_FUNCTION(void *, name, (void *host, size_t bytes), (host, bytes)) {                       \
        return absorbed(CONSTRUCT_ENTER, host, bytes, map, ASYNC_NONE) ? host                      \
                                                                       : original(host, bytes);    \
    }

#define ROUTINE(name, kind, map)                                                                   \
    GOMP_PROCEDURE(name, (void *host, size_t bytes), (host, bytes)) {                              \
        if (!absorbed(kind, host, bytes, map, ASYNC_NONE))                                         \
            original(host, bytes);                                                                 \
    }

#define ASYNC_ROUTINE(name, kind, map)                                                             \
    GOMP_PROCEDURE(name##_async, (void *host, size_t bytes, int async), (host, bytes, async)) {    \
        if (!absorbed(kind, host, bytes, map, async))                                              \
            original(host, bytes, async);                                                          \
    }

#define ROUTINES(name, kind, map) ROUTINE(name, kind, map) ASYNC_ROUTINE(name, kind, map)

#define POINTER_ROUTINES(name, kind, map)                                                          \
    GOMP_PROCEDURE(name, (void **holder), (holder)) {                                              \
        if (!absorbed(kind, holder, 0, map, ASYNC_NONE))                                           \
            original(holder);                                                                      \
    }                                                                                              \
    GOMP_PROCEDURE(name##_async, (void **holder, int async), (holder, async)) {                    \
        if (!absorbed(kind, holder, 0, map, async))                                                \
            original(holder, async);                                                               \
    }

ENTER_ROUTINE(acc_copyin, MAP_TO)
ENTER_ROUTINE(acc_pcopyin, MAP_TO)
ENTER_ROUTINE(acc_present_or_copyin, MAP_TO)
ENTER_ROUTINE(acc_create, MAP_ALLOC)
ENTER_ROUTINE(acc_pcreate, MAP_ALLOC)
ENTER_ROUTINE(acc_present_or_create, MAP_ALLOC)
ASYNC_ROUTINE(acc_copyin, CONSTRUCT_ENTER, MAP_TO)
ASYNC_ROUTINE(acc_create, CONSTRUCT_ENTER, MAP_ALLOC)
ROUTINES(acc_copyout, CONSTRUCT_EXIT, MAP_FROM)
ROUTINES(acc_copyout_finalize, CONSTRUCT_EXIT, MAP_FROM | MAP_FORCE)
ROUTINES(acc_delete, CONSTRUCT_EXIT, MAP_RELEASE)
ROUTINES(acc_delete_finalize, CONSTRUCT_EXIT, MAP_DELETE)
ROUTINES(acc_update_device, CONSTRUCT_UPDATE, MAP_TO)
ROUTINES(acc_update_self, CONSTRUCT_UPDATE, MAP_FROM)
POINTER_ROUTINES(acc_attach, CONSTRUCT_ENTER, MAP_ATTACH)
POINTER_ROUTINES(acc_detach, CONSTRUCT_EXIT, MAP_DETACH)
POINTER_ROUTINES(acc_detach_finalize, CONSTRUCT_EXIT, MAP_DETACH | MAP_FORCE)

static bool is_shared(const void *address, int async, Site *site) {
    return block_map_find((uintptr_t)address) && gomp_openacc_site(async, site) &&
           presence_is_shared_at(site, (uintptr_t)address);
}

/* Programs map data only where this says no, so it answers as it would without the shim. */
GOMP_FUNCTION(int, acc_is_present, (void *host, size_t bytes), (host, bytes)) {
    Site site;
    return is_shared(host, ASYNC_NONE, &site) ? presence_holds(&site, span_of(host, bytes))
                                              : original(host, bytes);
}

GOMP_FUNCTION(void *, acc_deviceptr, (void *host), (host)) {
    Site site;
    return is_shared(host, ASYNC_NONE, &site) ? host : original(host);
}

GOMP_FUNCTION(void *, acc_hostptr, (void *device), (device)) {
    Site site;
    return is_shared(device, ASYNC_NONE, &site) ? device : original(device);
}

GOMP_PROCEDURE(acc_map_data, (void *host, void *device, size_t bytes), (host, device, bytes)) {
    Site site;
    if (is_shared(host, ASYNC_NONE, &site))
        presence_separate(&site, (uintptr_t)host);
    original(host, device, bytes);
}

static bool holds_device_address(const char *bytes, size_t size) {
    AddressSpace space = address_space();
    for (size_t offset = 0; offset + sizeof(uintptr_t) <= size; offset += sizeof(uintptr_t)) {
        uintptr_t word = 0;
        memcpy(&word, bytes + offset, sizeof word);
        if (address_plausible(&space, word) && !block_map_find(word) &&
            memory_type(word) == CU_MEMORYTYPE_DEVICE)
            return true;
    }
    return false;
}

/* Makes the copy if `*device` is shared memory. Otherwise leaves a true device address there. */
static bool copied_on_host(void **device, void *host, size_t bytes, bool to_device, int async) {
    Site site;
    if (!block_map_find((uintptr_t)*device) || !gomp_openacc_site(async, &site))
        return false;
    /* This is how a deep copy was written before there was an attach clause. */
    if (to_device && holds_device_address(host, bytes))
        presence_separate(&site, (uintptr_t)*device);
    void *copy =
        presence_is_shared_at(&site, (uintptr_t)*device) ? NULL : gomp.acc_deviceptr(*device);
    if (copy) {
        *device = copy;
        return false;
    }
    fence_wait_for_stream(gomp_stream(&site));
    memmove(to_device ? *device : host, to_device ? host : *device, bytes);
    return true;
}

#define MEMCPY_ROUTINES(name, to_device, first, second)                                            \
    GOMP_PROCEDURE(name, (void *first, void *second, size_t bytes), (first, second, bytes)) {      \
        if (!copied_on_host(&device, host, bytes, to_device, ASYNC_NONE))                          \
            original(first, second, bytes);                                                        \
    }                                                                                              \
    GOMP_PROCEDURE(name##_async, (void *first, void *second, size_t bytes, int async),             \
                   (first, second, bytes, async)) {                                                \
        if (!copied_on_host(&device, host, bytes, to_device, async))                               \
            original(first, second, bytes, async);                                                 \
    }

MEMCPY_ROUTINES(acc_memcpy_to_device, true, device, host)
MEMCPY_ROUTINES(acc_memcpy_from_device, false, host, device)
