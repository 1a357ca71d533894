#include "shim/launch/kernels.h"

#include "cuda/driver.h"
#include "shim/base/next.h"
#include "shim/driver/events.h"

#define CACHE_BITS 10

/* One for each launching thread, so that a launch takes no lock. */
typedef struct {
    Kernel *slots[1 << CACHE_BITS];
} Cache;

atomic_uint kernels_generation;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t cache_key;
static _Thread_local Cache *cache;

void kernels_forget(void) {
    kernels_generation++;
}

ON_EVENT(context_gone, (CUcontext context)) {
    (void)context;
    kernels_forget();
}

static void free_cache(void *unused) {
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(cache->slots); i++)
        next.free(cache->slots[i]);
    next.free(cache);
    cache = NULL;
}

static void create_key(void) {
    pthread_key_create(&cache_key, free_cache);
}

static Kernel *describe(CUfunction function) {
    unsigned generation = kernels_generation;
    size_t offset = 0;
    size_t size = 0;
    /* The handle is a CUfunction or a CUkernel, and each query refuses the other. */
    bool is_function =
        cu.function_parameter(function, 0, &offset, &size) != CUDA_ERROR_INVALID_HANDLE;
    __typeof__(cu.function_parameter) query =
        is_function ? cu.function_parameter : cu.kernel_parameter;
    size_t total = 0;
    CUresult end = CUDA_SUCCESS;
    while (!(end = query(function, total, &offset, &size)))
        total++;
    Kernel *kernel = end == CUDA_ERROR_INVALID_VALUE
                         ? next.malloc(sizeof *kernel + total * sizeof(Parameter))
                         : NULL;
    if (!kernel)
        return NULL;

    *kernel = (Kernel){.function = function, .generation = generation};
    if ((is_function ? cu.function_name : cu.kernel_name)(&kernel->name, function) || !kernel->name)
        kernel->name = "(unnamed)";
    for (size_t index = 0; index < total; index++)
        if (!query(function, index, &offset, &size) && size >= sizeof(void *) &&
            offset % sizeof(void *) == 0)
            kernel->parameters[kernel->count++] =
                (Parameter){(uint16_t)index, (uint16_t)offset, (uint16_t)size};
    return kernel;
}

const Kernel *kernels_find(CUfunction function) {
    if (UNLIKELY(!cache)) {
        if (!cu.function_parameter || !(cache = next.calloc(1, sizeof *cache)))
            return NULL;
        pthread_once(&once, create_key);
        pthread_setspecific(cache_key, cache);
    }
    Kernel **slot = &cache->slots[hash_word((uintptr_t)function, CACHE_BITS)];
    if (UNLIKELY(!*slot || (*slot)->function != function ||
                 (*slot)->generation != RELAXED_LOAD(&kernels_generation))) {
        next.free(*slot);
        *slot = describe(function);
    }
    return *slot;
}

Arguments kernels_arguments(void **parameters, void **extra) {
    Arguments arguments = {.separate = parameters};
    for (; !parameters && extra && extra[0]; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            arguments.packed = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            arguments.packed_size = *(const size_t *)extra[1];
    }
    return arguments;
}
