/* Threads make seeded random driver calls on every sort of memory, and remap that memory between.
 * Each keeps a model of what its buffers must hold; "bare" shows that it is the driver's own.
 * TEST_SEED picks other sequences. */
#include "tests/harness/cases.h"
#include "tests/harness/random.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define THREADS 3
#define PHASES 3
#define STEPS 400
#define WORDS 16384
#define BYTES (WORDS * sizeof(unsigned))
#define SMALL_WORDS 14848
#define ROW_WORDS ((size_t)256)

typedef enum { SMALL, LARGE, STATIC, STACK, MAPPED, PLUGIN, PLACES } Place;

typedef struct {
    Place place;
    unsigned *words;
    size_t count;
    bool registered;
    void *library;
    unsigned model[WORDS];
} Buffer;

typedef struct {
    size_t index;
    uint64_t random;
    CUstream stream;
    unsigned *device;
    unsigned device_model[WORDS];
    Buffer buffers[PLACES];
} Worker;

static _Alignas(BYTES) unsigned in_static_data[THREADS][WORDS];
static uint64_t seed;
static bool kernels_use_any; /* which fails alone */

static size_t pick(Worker *worker, size_t count) {
    return random_next(&worker->random) % count;
}

static void finish(const Worker *worker) {
    OK(api.cuStreamSynchronize(worker->stream));
}

static void check(const Buffer *buffer) {
    if (memcmp(buffer->words, buffer->model, buffer->count * sizeof(unsigned)) != 0)
        fail_at(__FILE__, __LINE__, "seed %zu: a buffer in place %d is wrong", seed, buffer->place);
}

static void rewrite(Worker *worker, Buffer *buffer) {
    fill(buffer->model, BYTES, (unsigned)pick(worker, UINT_MAX));
    memcpy(buffer->words, buffer->model, buffer->count * sizeof(unsigned));
}

static void *map_pages(void *at) {
    void *pages = mmap(at, BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* ThreadSanitizer sees neither the loader's lock nor its mappings, so it is shown this lock. Other
 * builds go without, and so race the shim's own work around those calls. */
#ifdef __SANITIZE_THREAD__
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;
#define IN_LOADER(check)                                                                           \
    (pthread_mutex_lock(&loader_lock), check, pthread_mutex_unlock(&loader_lock))
#else
#define IN_LOADER(check) check
#endif

static void open_plugin(const Worker *worker, Buffer *buffer) {
    const char *program = (const char *)getauxval(AT_EXECFN);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s../programs/data.lib.so", (int)(file_name(program) - program),
             program);
    IN_LOADER(CHECK(buffer->library = dlopen(path, RTLD_NOW)));
    buffer->words = (unsigned *)dlsym(buffer->library, "data") + worker->index * WORDS;
}

static void obtain(Worker *worker, Buffer *buffer) {
    buffer->count = buffer->place == SMALL ? SMALL_WORDS : WORDS;
    if (buffer->place == SMALL)
        CHECK_NORMAL(buffer->words = malloc(SMALL_WORDS * sizeof(unsigned)));
    else if (buffer->place == LARGE)
        buffer->words = counting(BYTES << pick(worker, 7), 0);
    else if (buffer->place == STATIC)
        buffer->words = map_pages(in_static_data[worker->index]);
    else if (buffer->place == MAPPED)
        buffer->words = map_pages(NULL);
    else if (buffer->place == PLUGIN)
        open_plugin(worker, buffer);
    rewrite(worker, buffer);
}

static void toggle_registration(Worker *worker, Buffer *buffer) {
    finish(worker);
    OK(buffer->registered ? api.cuMemHostUnregister(buffer->words)
                          : api.cuMemHostRegister(buffer->words, buffer->count * sizeof(unsigned),
                                                  CU_MEMHOST_DEVICEMAP));
    buffer->registered = !buffer->registered;
}

static void give_up(Worker *worker, Buffer *buffer) {
    if (buffer->registered)
        toggle_registration(worker, buffer);
    finish(worker);
    if (buffer->place <= LARGE)
        free(buffer->words);
    else if (buffer->place == MAPPED)
        CHECK(!munmap(buffer->words, BYTES));
    else if (buffer->place == PLUGIN)
        IN_LOADER(CHECK(!dlclose(buffer->library)));
}

static void renew(Worker *worker, Buffer *buffer) {
    give_up(worker, buffer);
    obtain(worker, buffer);
}

static void drop_pages(Worker *worker, Buffer *buffer) {
    if (buffer->registered || (buffer->place != STATIC && buffer->place != MAPPED))
        return;
    finish(worker);
    CHECK(!madvise(buffer->words, BYTES, MADV_DONTNEED));
    memset(buffer->model, 0, BYTES);
}

static CUmemcpy2DSide side(unsigned *words, bool host) {
    return (CUmemcpy2DSide){.type = host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                            .host = words,
                            .device = (CUdeviceptr)words,
                            .pitch = ROW_WORDS * sizeof *words};
}

/* The program may touch pageable memory as soon as the call returns. */
static void copy(Worker *worker, Buffer *buffer) {
    bool up = pick(worker, 2);
    size_t first = pick(worker, buffer->count - ROW_WORDS);
    size_t rows = 1 + pick(worker, (buffer->count - first) / ROW_WORDS);
    size_t bytes = rows * ROW_WORDS * sizeof(unsigned);
    unsigned *to = up ? worker->device : buffer->words + first;
    unsigned *from = up ? buffer->words + first : worker->device;
    size_t form = pick(worker, 4);
    if (form == 0) {
        finish(worker);
        OK(api.cuMemcpy(to, from, bytes));
        OK(api.cuStreamSynchronize(NULL));
    } else if (form == 1) {
        OK((up ? api.cuMemcpyHtoDAsync : api.cuMemcpyDtoHAsync)(to, from, bytes, worker->stream));
    } else if (form == 2 || !api.cuMemcpyBatchAsync) {
        CUDA_MEMCPY2D sheet = {side(from, up), side(to, !up), bytes / rows, rows};
        OK(api.cuMemcpy2DAsync(&sheet, worker->stream));
    } else {
        OK(api.cuMemcpyBatchAsync((void *[]){to}, (const void *[]){from}, &bytes, 1,
                                  &(CUmemcpyAttributes){CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
                                  (size_t[]){0}, 1, worker->stream));
    }
    if (buffer->registered || form == 3)
        finish(worker);
    memcpy(up ? worker->device_model : buffer->model + first,
           up ? buffer->model + first : worker->device_model, bytes);
    if (up)
        rewrite(worker, buffer);
}

static void add_one_to_model(unsigned *model, size_t count) {
    for (size_t i = 0; i < count; i++)
        model[i]++;
}

static void launch(Worker *worker, Buffer *buffer) {
    if (!buffer->registered && (!kernels_use_any || buffer->place >= MAPPED)) {
        void *arguments[] = {&buffer->words, &buffer->count, &buffer->count};
        OK(gpu_launch(gpu_kernel("ignore"), 1, worker->stream, arguments));
        return;
    }
    gpu_add_one(buffer->words, buffer->count, worker->stream);
    add_one_to_model(buffer->model, buffer->count);
    finish(worker);
}

static void fill_rows(Worker *worker, Buffer *buffer) {
    if (!buffer->registered)
        return;
    size_t width = 1 + pick(worker, ROW_WORDS);
    size_t rows = buffer->count / ROW_WORDS;
    OK(api.cuMemsetD2D32Async(buffer->words, ROW_WORDS * sizeof(unsigned), 0x01020304, width, rows,
                              worker->stream));
    for (size_t i = 0; i < rows * width; i++)
        buffer->model[i / width * ROW_WORDS + i % width] = 0x01020304;
    finish(worker);
}

static void capture(Worker *worker, Buffer *buffer) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    OK(api.cuStreamBeginCapture(worker->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    gpu_add_one(worker->device, WORDS, worker->stream);
    OK(gpu_launch(gpu_kernel("ignore"), 1, worker->stream,
                  (void *[]){&buffer->words, &buffer->words, &buffer->words}));
    OK(api.cuStreamEndCapture(worker->stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(api.cuGraphLaunch(executable, worker->stream));
    add_one_to_model(worker->device_model, WORDS);
}

static void query(Worker *worker, Buffer *buffer) {
    int type = 0;
    CHECK_EQUAL(api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                          buffer->words + pick(worker, buffer->count)),
                buffer->registered ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

static void *work(void *index) {
    static void (*const steps[])(Worker *, Buffer *) = {
        copy,  copy,    copy,  copy,      launch,     launch,
        query, capture, renew, fill_rows, drop_pages, toggle_registration};
    unsigned on_stack[WORDS];
    Worker *worker =
        mmap(NULL, sizeof *worker, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(api.cuCtxSetCurrent(gpu_context));
    worker->index = (size_t)index;
    worker->random = seed * THREADS + worker->index;
    worker->stream = gpu_stream();
    worker->device = gpu_allocate(BYTES);
    OK(api.cuMemcpyHtoDAsync(worker->device, worker->device_model, BYTES, worker->stream));
    for (Place place = 0; place < PLACES; place++) {
        worker->buffers[place] = (Buffer){place, on_stack};
        obtain(worker, &worker->buffers[place]);
    }
    for (size_t step = 0; step < STEPS; step++) {
        Buffer *buffer = &worker->buffers[pick(worker, PLACES)];
        steps[pick(worker, COUNT_OF(steps))](worker, buffer);
        check(buffer);
    }
    for (Place place = 0; place < PLACES; place++) {
        check(&worker->buffers[place]);
        give_up(worker, &worker->buffers[place]);
    }
    munmap(worker, sizeof *worker);
    return NULL;
}

static void run_phases(void) {
    const char *chosen = getenv("TEST_SEED");
    seed = chosen ? PHASES * strtoull(chosen, NULL, 0) : 0;
    for (int phase = 0; phase < PHASES; phase++, seed++) {
        gpu_start(0);
        run_in_threads(THREADS, work);
        OK(api.cuDevicePrimaryCtxReset(0));
    }
    CHECK(expected_kind() == UMSHIM_KIND_NONE || umshim_counter("reaches") > 0);
}

CASE(random_calls_give_what_they_give_alone, "bare sanitized") {
    run_phases();
}

CASE(and_kernels_reach_ordinary_memory_meanwhile, "") {
    kernels_use_any = true;
    run_phases();
}
