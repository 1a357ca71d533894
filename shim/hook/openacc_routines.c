/* OpenACC's data routines. libgomp's Fortran forms call these. */
#include "shim/driver/fence.h"
#include "shim/hook/gomp_hook.h"
#include "shim/offload/presence.h"
#include "shim/placement/requests.h"

/* Treats the routine as a construct of one clause. Returns whether that left nothing to do. */
static bool absorbed(ConstructKind kind, void *address, size_t size, unsigned short map,
                     int async) {
    GompConstruct construct = construct_of(kind, (Clauses){1, &address, &size, &map});
    if (!gomp_openacc_site(async, &construct.base.site))
        return false;
    gomp_set_up_thread(&construct.base.site);
    construct_prepare(&construct);
    construct_finish(&construct);
    return construct.kept.count == 0;
}

#define ENTER_ROUTINE(name, map)                                                                   \
    GOMP_FUNCTION(void *, name, (void *host, size_t bytes), (host, bytes)) {                       \
        if (!absorbed(CONSTRUCT_ENTER, host, bytes, map, ASYNC_NONE))                              \
            return original(host, bytes);                                                          \
        share_hand_out((uintptr_t)host);                                                           \
        return host;                                                                               \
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
ROUTINES(acc_update_device, CONSTRUCT_UPDATE, MAP_TO | MAP_FORCE)
ROUTINES(acc_update_self, CONSTRUCT_UPDATE, MAP_FROM | MAP_FORCE)
POINTER_ROUTINES(acc_attach, CONSTRUCT_ENTER, MAP_ATTACH)
POINTER_ROUTINES(acc_detach, CONSTRUCT_EXIT, MAP_DETACH)
POINTER_ROUTINES(acc_detach_finalize, CONSTRUCT_EXIT, MAP_DETACH | MAP_FORCE)

static bool is_reached(const void *address, int async, Site *site) {
    if (!gomp_openacc_site(async, site) || !share_reaches((uintptr_t)address))
        return false;
    gomp_set_up_thread(site);
    return true;
}

static bool is_shared(const void *address, Site *site) {
    return share_is_on() && is_reached(address, ASYNC_NONE, site) &&
           share_covers((uintptr_t)address);
}

GOMP_FUNCTION(int, acc_is_present, (void *host, size_t bytes), (host, bytes)) {
    Site site;
    return is_shared(host, &site) ? presence_holds(&site, span_of(host, bytes))
                                  : original(host, bytes);
}

GOMP_FUNCTION(void *, acc_deviceptr, (void *host), (host)) {
    Site site;
    if (!is_shared(host, &site))
        return original(host);
    share_hand_out((uintptr_t)host);
    return host;
}

GOMP_FUNCTION(void *, acc_hostptr, (void *device), (device)) {
    Site site;
    return is_shared(device, &site) ? device : original(device);
}

GOMP_PROCEDURE(acc_map_data, (void *host, void *device, size_t bytes), (host, device, bytes)) {
    Site site;
    if (is_shared(host, &site))
        share_warn(SHARE_OWN_COPY);
    original(host, device, bytes);
}

/* Makes the copy if a side that is said to be on the device is the shim's memory. */
static bool copied_in_place(void *to, bool to_device, void *from, bool from_device, size_t bytes,
                            int async) {
    Site site;
    bool to_in_place = to_device && is_reached(to, async, &site);
    bool from_in_place = from_device && is_reached(from, async, &site);
    if (!to_in_place && !from_in_place)
        return false;
    if (to_device && !to_in_place) {
        gomp.acc_memcpy_to_device_async(to, from, bytes, async);
    } else if (from_device && !from_in_place) {
        gomp.acc_memcpy_from_device_async(to, from, bytes, async);
    } else {
        fence_wait_for_stream(gomp_runtime.stream(&site));
        memmove(to, from, bytes);
        requests_note_cpu_use(span_of(to, bytes));
        requests_note_cpu_use(span_of(from, bytes));
    }
    return true;
}

#define MEMCPY_ROUTINES(name, to_device, from_device)                                              \
    GOMP_PROCEDURE(name, (void *to, void *from, size_t bytes), (to, from, bytes)) {                \
        if (!copied_in_place(to, to_device, from, from_device, bytes, ASYNC_NONE))                 \
            original(to, from, bytes);                                                             \
    }                                                                                              \
    GOMP_PROCEDURE(name##_async, (void *to, void *from, size_t bytes, int async),                  \
                   (to, from, bytes, async)) {                                                     \
        if (!copied_in_place(to, to_device, from, from_device, bytes, async))                      \
            original(to, from, bytes, async);                                                      \
    }

MEMCPY_ROUTINES(acc_memcpy_to_device, true, false)
MEMCPY_ROUTINES(acc_memcpy_from_device, false, true)
MEMCPY_ROUTINES(acc_memcpy_device, true, true)
