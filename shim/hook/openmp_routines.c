/* OpenMP's device memory routines, in either runtime. */
#include "shim/hook/offload_hook.h"
#include "shim/hostmem/reach.h"
#include "shim/offload/gomp/library.h"
#include "shim/offload/llvm/library.h"
#include "shim/offload/presence.h"
#include "shim/offload/share.h"

#include <stdlib.h>

#define INITIAL_DEVICE (-1) /* in a construct this is the default one */

static const Runtime *runtime_of(const void *original) {
    if (offload_hook_applies(&gomp_runtime, original))
        return &gomp_runtime;
    return offload_hook_applies(&llvm_runtime, original) ? &llvm_runtime : NULL;
}

#define ROUTINE(result, name, parameters, arguments)                                               \
    OFFLOAD_ENTRY(runtime_of, result, return, name, parameters, arguments)

static bool is_reached(const void *original, const void *address, int device, Site *site) {
    return device != INITIAL_DEVICE && runtime_of(original)->openmp_site(device, site) &&
           share_reaches((uintptr_t)address);
}

static bool is_shared(const void *original, const void *address, int device) {
    Site site;
    return share_is_total() || (share_is_on() && is_reached(original, address, device, &site) &&
                                share_covers((uintptr_t)address));
}

ROUTINE(int, omp_target_is_present, (const void *host, int device), (host, device)) {
    Site site;
    if (!is_shared(original, host, device))
        return original(host, device);
    return share_is_total() || (runtime_of(original)->openmp_site(device, &site) &&
                                presence_holds(&site, span_of(host, 1)));
}

ROUTINE(int, omp_target_is_accessible, (const void *host, size_t bytes, int device),
        (host, bytes, device)) {
    return is_shared(original, host, device) || original(host, bytes, device);
}

/* libgomp asks this about data of its own, which does have a copy. */
ROUTINE(void *, omp_get_mapped_ptr, (void *host, int device), (host, device)) {
    void *copy = original(host, device);
    if (copy || !is_shared(original, host, device))
        return copy;
    share_hand_out((uintptr_t)host);
    return host;
}

ROUTINE(int, omp_target_associate_ptr,
        (const void *host, const void *copy, size_t bytes, size_t offset, int device),
        (host, copy, bytes, offset, device)) {
    if (is_shared(original, host, device))
        share_warn(SHARE_OWN_COPY);
    return original(host, copy, bytes, offset, device);
}

/* A device address in the shim's memory is a host address. */
static int device_holding(const void *original, const void *address, int device) {
    Site site;
    bool on_host = share_is_total() || is_reached(original, address, device, &site);
    return on_host ? runtime_of(original)->host_device() : device;
}

/* With unified shared memory the host may use what these allocate. */
static bool allocates_on_host(const void *original) {
    Site site;
    const Runtime *runtime = runtime_of(original);
    return runtime == unified_runtime &&
           (share_is_total() ||
            (runtime->openmp_site(0, &site) && reach_is_possible() && !session.gpus.can.pageable));
}

ROUTINE(void *, omp_target_alloc, (size_t bytes, int device), (bytes, device)) {
    return allocates_on_host(original) && bytes ? malloc(bytes) : original(bytes, device);
}

OFFLOAD_ENTRY(runtime_of, void, , omp_target_free, (void *memory, int device), (memory, device)) {
    if (allocates_on_host(original))
        free(memory);
    else
        original(memory, device);
}

/* A routine whose last parameters are its devices, and its async form, which adds dependences. */
#define WITH_ASYNC_FORM(result, name, parameters, arguments, changed)                              \
    ROUTINE(result, name, parameters, arguments) {                                                 \
        return original changed;                                                                   \
    }                                                                                              \
    ROUTINE(result, name##_async, (UNPARENTHESIZE parameters, int waits, void *list),              \
            (UNPARENTHESIZE arguments, waits, list)) {                                             \
        return original(UNPARENTHESIZE changed, waits, list);                                      \
    }

#define COPY(name, parameters, arguments)                                                          \
    WITH_ASYNC_FORM(                                                                               \
        int, name,                                                                                 \
        (void *to, const void *from, UNPARENTHESIZE parameters, int to_device, int from_device),   \
        (to, from, UNPARENTHESIZE arguments, to_device, from_device),                              \
        (to, from, UNPARENTHESIZE arguments, device_holding(original, to, to_device),              \
         device_holding(original, from, from_device)))

COPY(omp_target_memcpy, (size_t bytes, size_t to_offset, size_t from_offset),
     (bytes, to_offset, from_offset))
COPY(omp_target_memcpy_rect,
     (size_t element_size, int rank, const size_t *volume, const size_t *to_offsets,
      const size_t *from_offsets, const size_t *to_shape, const size_t *from_shape),
     (element_size, rank, volume, to_offsets, from_offsets, to_shape, from_shape))
WITH_ASYNC_FORM(void *, omp_target_memset, (void *to, int value, size_t bytes, int device),
                (to, value, bytes, device),
                (to, value, bytes, device_holding(original, to, device)))
