#include "shim/offload/gomp.h"

#include "shim/base/next.h"
#include "shim/driver/session.h"
#include "shim/process/objects.h"

#define ACC_DEVICE_NVIDIA 5
#define OPENACC_ON_DEVICE (-1) /* the flags of a construct, which are passed inverted */

Gomp gomp;

static _Atomic uintptr_t known_start, known_end;

static bool load(const char *path) {
    void *library = next_loaded(path);
    bool complete = library != NULL;
#define GOMP(result, name, parameters)                                                             \
    complete = complete && (gomp.name = next_symbol(library, #name));
#include "shim/offload/gomp.def"
#undef GOMP
    return complete;
}

bool gomp_owns(const void *function) {
    Object object;
    /* Threads that race here store the same values. */
    if (!known_end && objects_find(function, &object) &&
        starts_with(file_name(object.path), "libgomp") && load(object.path)) {
        known_start = object.span.start;
        known_end = object.span.end;
    }
    uintptr_t end = known_end;
    return end && span_holds((Span){known_start, end}, (uintptr_t)function);
}

bool gomp_openacc_site(int async, Site *site) {
    if (gomp.acc_get_device_type() != ACC_DEVICE_NVIDIA || !session_running())
        return false;
    *site = (Site){.device = gomp.acc_get_device_num(ACC_DEVICE_NVIDIA), .async = async};
    return true;
}

bool gomp_openmp_site(int device, Site *site) {
    if (device == OPENMP_DEFAULT_DEVICE)
        device = gomp.omp_get_default_device();
    *site = (Site){.openmp = true, .device = device, .async = ASYNC_NONE};
    /* With another maker's GPUs present too, the numbers would not be CUDA's. */
    int count = gomp.omp_get_num_devices();
    return device >= 0 && device < count && session_running() &&
           count == gomp.acc_get_num_devices(ACC_DEVICE_NVIDIA);
}

bool gomp_has_copy(const Site *site, Span span) {
    if (site->openmp)
        return gomp.omp_target_is_present((void *)span.start, site->device);
    return gomp.acc_is_present((void *)span.start, span_size(span));
}

CUstream gomp_stream(const Site *site) {
    gomp_has_copy(site, span_of(site, 1)); /* Makes the runtime set up its context. */
    if (site->async == ASYNC_NONE)
        return CU_STREAM_LEGACY;
    /* An empty construct makes the queue, if this is its first use. */
    gomp.GOACC_enter_exit_data(OPENACC_ON_DEVICE, 0, NULL, NULL, NULL, site->async, 0);
    return gomp.acc_get_cuda_stream(site->async);
}

void gomp_refresh(const Site *site, Span span) {
    void *address = (void *)span.start;
    size_t size = span_size(span);
    if (!gomp_has_copy(site, span))
        return;
    if (site->openmp)
        gomp.GOMP_target_update_ext(site->device, 1, &address, &size, &(unsigned short){MAP_TO}, 0,
                                    NULL);
    else
        gomp.acc_update_device_async(address, size, site->async);
}

void gomp_map(const Site *site, Clauses clauses, bool leaving) {
    if (site->openmp)
        gomp.GOMP_target_enter_exit_data(site->device, clauses.count, clauses.addresses,
                                         clauses.sizes, clauses.kinds,
                                         leaving ? OPENMP_EXIT_DATA : 0, NULL);
    else /* It tells the direction from the kinds. */
        gomp.GOACC_enter_exit_data(OPENACC_ON_DEVICE, clauses.count, clauses.addresses,
                                   clauses.sizes, clauses.kinds, ASYNC_NONE, 0);
}

void gomp_map_one(const Site *site, uintptr_t address, size_t size, unsigned kind, bool leaving) {
    gomp_map(
        site,
        (Clauses){1, &(void *){(void *)address}, &size, &(unsigned short){(unsigned short)kind}},
        leaving);
}
