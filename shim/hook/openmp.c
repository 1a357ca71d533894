/* OpenMP's target constructs, as GCC calls them, and its device memory routines. */
#include "shim/blocks/block_map.h"
#include "shim/hook/gomp_hook.h"

/* Returns the flags for the runtime. */
static unsigned begin(Construct *construct, int device, unsigned flags, void **depend) {
    bool is_candidate = construct_is_candidate(&construct->given);
    if ((!is_candidate && !construct_has_hints(construct)) ||
        !gomp_openmp_site(device, &construct->site))
        return flags;
    /* The tasks that come first may set its pointers or map its data, so it cannot be deferred.
     * libgomp never defers a kernel on these GPUs either. */
    if (depend && is_candidate)
        gomp.GOMP_taskwait_depend(depend);
    construct_prepare(construct, is_candidate);
    return is_candidate ? flags & ~(unsigned)OPENMP_NOWAIT : flags;
}

GOMP_PROCEDURE(GOMP_target_ext,
               (int device, void (*function)(void *), CLAUSE_PARAMETERS, unsigned flags,
                void **depend, void **launch),
               (device, function, CLAUSE_ARGUMENTS, flags, depend, launch)) {
    Construct construct = construct_of(CONSTRUCT_COMPUTE, (Clauses){CLAUSE_ARGUMENTS});
    flags = begin(&construct, device, flags, depend);
    original(device, function, SPREAD(construct.kept), flags, depend, launch);
    construct_finish(&construct);
}

DECLARE_HOOK(void, GOMP_target_data_ext, (int device, CLAUSE_PARAMETERS), false);
void GOMP_target_data_ext(int device, CLAUSE_PARAMETERS) {
    __typeof__(GOMP_target_data_ext) *original =
        hook_required_original(&GOMP_target_data_ext_hook, CALLER());
    Construct construct = construct_of(CONSTRUCT_REGION, (Clauses){CLAUSE_ARGUMENTS});
    data_regions_open();
    if (gomp_hook_applies(original))
        begin(&construct, device, 0, NULL);
    original(device, SPREAD(construct.kept));
    construct_finish(&construct);
}

GOMP_REGION_END(GOMP_target_end_data)

#define DATA_CONSTRUCT(name, kind)                                                                 \
    GOMP_PROCEDURE(name, (int device, CLAUSE_PARAMETERS, unsigned flags, void **depend),           \
                   (device, CLAUSE_ARGUMENTS, flags, depend)) {                                    \
        Construct construct = construct_of(kind, (Clauses){CLAUSE_ARGUMENTS});                     \
        flags = begin(&construct, device, flags, depend);                                          \
        original(device, SPREAD(construct.kept), flags, depend);                                   \
        construct_finish(&construct);                                                              \
    }

DATA_CONSTRUCT(GOMP_target_enter_exit_data,
               flags &OPENMP_EXIT_DATA ? CONSTRUCT_EXIT : CONSTRUCT_ENTER)
DATA_CONSTRUCT(GOMP_target_update_ext, CONSTRUCT_UPDATE)

static bool is_shared(const void *address, int device, Site *site) {
    return block_map_find((uintptr_t)address) && device >= 0 && gomp_openmp_site(device, site) &&
           presence_is_shared_at(site, (uintptr_t)address);
}

GOMP_FUNCTION(int, omp_target_is_present, (const void *host, int device), (host, device)) {
    Site site;
    return is_shared(host, device, &site) ? presence_holds(&site, span_of(host, 1))
                                          : original(host, device);
}

GOMP_FUNCTION(void *, omp_get_mapped_ptr, (void *host, int device), (host, device)) {
    Site site;
    return is_shared(host, device, &site) ? host : original(host, device);
}

GOMP_FUNCTION(int, omp_target_associate_ptr,
              (const void *host, const void *copy, size_t bytes, size_t offset, int device),
              (host, copy, bytes, offset, device)) {
    Site site;
    if (is_shared(host, device, &site))
        presence_separate(&site, (uintptr_t)host);
    return original(host, copy, bytes, offset, device);
}

/* A device address in shared memory is a host address. */
static int device_holding(const void *address, int device) {
    Site site;
    return is_shared(address, device, &site) ? gomp.omp_get_initial_device() : device;
}

GOMP_FUNCTION(int, omp_target_memcpy,
              (void *to, const void *from, size_t bytes, size_t to_offset, size_t from_offset,
               int to_device, int from_device),
              (to, from, bytes, to_offset, from_offset, to_device, from_device)) {
    return original(to, from, bytes, to_offset, from_offset, device_holding(to, to_device),
                    device_holding(from, from_device));
}

GOMP_FUNCTION(int, omp_target_memcpy_rect,
              (void *to, const void *from, size_t element_size, int rank, const size_t *volume,
               const size_t *to_offsets, const size_t *from_offsets, const size_t *to_shape,
               const size_t *from_shape, int to_device, int from_device),
              (to, from, element_size, rank, volume, to_offsets, from_offsets, to_shape, from_shape,
               to_device, from_device)) {
    return original(to, from, element_size, rank, volume, to_offsets, from_offsets, to_shape,
                    from_shape, device_holding(to, to_device), device_holding(from, from_device));
}
