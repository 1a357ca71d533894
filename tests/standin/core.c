#include "tests/standin/core.h"

#include "tests/standin/paging.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

CUresult sticky_error;

static pthread_mutex_t driver_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pid_t initialized_in;
static bool torn_down;
static _Thread_local bool in_callback;

static struct {
    const char *name;
    size_t total;
} counts[256];

void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(99);
}

static const char *setting_text(const char *name) {
    char variable[64];
    snprintf(variable, sizeof variable, "STANDIN_%s", name);
    return getenv(variable);
}

size_t setting(const char *name, size_t otherwise) {
    const char *text = setting_text(name);
    return text ? strtoul(text, NULL, 0) : otherwise;
}

bool device_has(const char *mask_name, CUdevice device) {
    return setting(mask_name, 0) >> device & 1;
}

void note_in_log(const char *what, int detail) {
    FILE *log = setting_text("LOG") ? fopen(setting_text("LOG"), "ae") : NULL;
    if (log) {
        fprintf(log, "%s %s %d\n", program_invocation_short_name, what, detail);
        fclose(log);
    }
}

static size_t *total_of(const char *name, bool add) {
    static size_t none;
    size_t i = 0;
    while (counts[i].name && strcmp(counts[i].name, name) != 0)
        i++;
    if (add)
        counts[i].name = name;
    return counts[i].name ? &counts[i].total : &none;
}

void count(const char *name, size_t amount) {
    *total_of(name, true) += amount;
}

void take_time(size_t microseconds) {
    for (uint64_t end = clock_now() + microseconds * MICROSECOND; clock_now() < end;)
        continue;
}

void count_transfer(CUdevice from, CUdevice to, size_t bytes) {
    if ((from < 0) == (to < 0))
        return;
    count(to < 0 ? "down bytes" : "up bytes", bytes);
    take_time(bytes * setting("LINK_MICROSECONDS", 0) / MIB);
}

EXPORT size_t standin_count(const char *name) {
    lock();
    if (strstr(name, " bytes"))
        paging_settle();
    size_t total = *total_of(name, false);
    unlock();
    return total;
}

void lock(void) {
    if (pthread_mutex_lock(&driver_lock))
        misuse("it was called from inside itself");
}

void unlock(void) {
    pthread_mutex_unlock(&driver_lock);
}

static bool is_from_shim(const void *caller) {
    Dl_info object;
    return dladdr(caller, &object) && strstr(object.dli_fname, "libumshim");
}

/* A block of many pieces repeats the same calls, and the later ones teach nothing new. */
static bool is_repetitive(const char *name) {
    static struct {
        const char *name;
        size_t times;
    } lately[64];
    if (starts_with(name, "cuLaunchKernel"))
        memset(lately, 0, sizeof lately);
    size_t i = 0;
    while (lately[i].name && lately[i].name != name)
        i++;
    lately[i].name = name;
    return ++lately[i].times > 12;
}

static const char *_Atomic failing_now;

EXPORT void standin_fail(const char *name) {
    failing_now = name;
}

static const char *failing_name(void) {
    const char *name = failing_now;
    return name ? name : setting_text("FAIL_NAME");
}

static CUresult injected_error(const char *name, bool from_shim) {
    static size_t calls, repeats;
    static const char *repeated;
    const char *failing = failing_name();
    if (!from_shim)
        return CUDA_SUCCESS;
    if (!is_repetitive(name) && ++calls == setting("FAIL_CALL", 0)) {
        repeated = name;
        repeats = setting("FAIL_TIMES", 1);
    }
    if (repeats && name == repeated)
        repeats--;
    else if (!failing || !starts_with(name, failing))
        return CUDA_SUCCESS;
    note_in_log("failed", (int)calls);
    return (CUresult)setting("FAIL_ERROR", CUDA_ERROR_OUT_OF_MEMORY);
}

CUresult enter(const char *name, Needs needs, const void *caller) {
    /* A forked child may have inherited the lock from a thread that it does not have. */
    if (initialized_in && initialized_in != getpid())
        driver_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    bool from_shim = (failing_name() || setting_text("FAIL_CALL")) && is_from_shim(caller);
    lock();
    CUresult injected = injected_error(name, from_shim);
    count(name, 1);
    count("all", 1);
    if (injected || needs == NEEDS_NOTHING)
        return injected;
    if (initialized_in != getpid())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (torn_down)
        return CUDA_ERROR_DEINITIALIZED;
    /* libgomp makes these two from its callbacks, and expects the refusal. */
    if (in_callback && strcmp(name, "cuCtxGetDevice") != 0 &&
        strcmp(name, "cuMemGetAddressRange_v2") != 0)
        misuse("%s was called from a host callback", name);
    if (in_callback)
        return CUDA_ERROR_NOT_PERMITTED;
    if (needs == NEEDS_INIT)
        return CUDA_SUCCESS;
    if (!current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    wait_for_reader(current_context());
    return current_context()->alive ? sticky_error : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

void leave(const CUresult *unused) {
    (void)unused;
    unlock();
}

void read_program(void *to, const void *from, size_t bytes) {
    Context *context = current_context();
    if (context)
        context->reader = &in_callback;
    unlock();
    memcpy(to, from, bytes);
    lock();
    if (context)
        context->reader = NULL;
}

void wait_for_reader(const Context *context) {
    while (context->reader && context->reader != &in_callback) {
        unlock();
        sched_yield();
        lock();
    }
}

static void *allocate_large(void *unused) {
    static int (*shim_kind)(const void *pointer);
    if (!shim_kind)
        shim_kind = dlsym(RTLD_DEFAULT, "umshim_kind");
    void *blocks[] = {malloc(40 * MIB), calloc(1, 100 * KIB)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (shim_kind && shim_kind(blocks[i]))
            misuse("its own allocation was taken by the shim");
        free(blocks[i]);
    }
    return unused;
}

void allocate_like_the_driver(void) {
    pthread_t thread;
    allocate_large(NULL);
    if (!pthread_create(&thread, NULL, allocate_large, NULL))
        pthread_join(thread, NULL);
}

typedef struct {
    void (*function)(void *data);
    void *data;
} Errand;

static void *run_errand(void *data) {
    const Errand *errand = data;
    in_callback = true;
    errand->function(errand->data);
    return NULL;
}

void run_on_driver_thread(void (*function)(void *data), void *data) {
    pthread_t thread;
    unlock();
    pthread_create(&thread, NULL, run_errand, &(Errand){function, data});
    pthread_join(thread, NULL);
    lock();
}

static void *serve_forever(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void tear_down(void) {
    if (initialized_in != getpid())
        return;
    torn_down = true;
    memory_revoke_all();
}

API(cuInit, (unsigned flags)) {
    ENTER(NEEDS_NOTHING);
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (initialized_in)
        return initialized_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    note_in_log("cuInit", 0);
    if (setting("INIT_ERROR", 0))
        return (CUresult)setting("INIT_ERROR", 0);
    /* As in the real driver, the variable is read now and never again. */
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    size_t listed = 1;
    for (const char *at = visible; at && *at; at++)
        listed += *at == ',';
    count("devices", visible ? listed : setting("DEVICES", 1));
    allocate_like_the_driver();
    memory_start();
    pthread_t thread;
    pthread_create(&thread, NULL, serve_forever, NULL);
    initialized_in = getpid();
    atexit(tear_down);
    return CUDA_SUCCESS;
}

int device_count(void) {
    return (int)*total_of("devices", false);
}

API(cuDriverGetVersion, (int *version)) {
    *version = STANDIN_VERSION;
    return CUDA_SUCCESS;
}

API(cuGetErrorName, (CUresult error, const char **name)) {
    static const struct {
        CUresult error;
        const char *name;
    } names[] = {
#define NAMED(error) {error, #error}
        NAMED(CUDA_ERROR_INVALID_VALUE),          NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_NOT_INITIALIZED),        NAMED(CUDA_ERROR_NO_DEVICE),
        NAMED(CUDA_ERROR_NOT_SUPPORTED),          NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
        NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH), NAMED(CUDA_ERROR_NOT_FOUND),
        NAMED(CUDA_ERROR_INVALID_CONTEXT),
    };
    *name = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].error == error)
            *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
ALIAS(cuGetErrorString, cuGetErrorName);
