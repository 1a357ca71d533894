#include "tests/harness/cases.h"

#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#define EXIT_SKIPPED 77

extern const Case __start_cases[], __stop_cases[];

void skip(const char *why) {
    puts(why);
    exit(EXIT_SKIPPED);
}

int expected_kind(void) {
    static const char *const names[] = {"bare",   "nocuda",  "registered",
                                        "pinned", "managed", "migrating"};
    const char *name = getenv("TEST_KIND");
    for (size_t kind = 0; name && kind < COUNT_OF(names); kind++)
        if (!strcmp(name, names[kind]))
            return (int)kind;
    fail_at(__FILE__, __LINE__, "TEST_KIND is not set; use tests/run");
}

void check_kind(const char *file, int line, const void *pointer, int kind) {
    check_equal(file, line, "the kind of memory", umshim_kind(pointer), kind);
    if (kind <= UMSHIM_KIND_UNREGISTERED)
        return;
    static void *_Atomic found;
    if (!found)
        found = gpu_unhooked("cuPointerGetAttributes");
    __typeof__(api.cuPointerGetAttributes) query = found;
    int which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
    int type = 0;
    int managed = 0;
    /* Another thread's launch may be remapping the piece. */
    for (uint64_t end = clock_now() + SECOND; !type && clock_now() < end;)
        check_equal(file, line, "the pointer query",
                    query(2, which, (void *[]){&type, &managed}, pointer), 0);
    check_equal(file, line, "the driver knowing it", type != 0, true);
    check_equal(file, line, "the driver calling it managed", managed, kind == UMSHIM_KIND_MANAGED);
}

void fill(void *words, size_t bytes, unsigned seed) {
    for (size_t i = 0; i < bytes / sizeof seed; i++)
        ((unsigned *)words)[i] = seed + (unsigned)i;
}

bool counts_from(const void *words, size_t bytes, unsigned seed) {
    /* From the end, which an unfinished copy reaches last. */
    for (size_t i = bytes / sizeof seed; i-- > 0;)
        if (((const unsigned *)words)[i] != seed + (unsigned)i)
            return false;
    return true;
}

unsigned *counting(size_t bytes, unsigned seed) {
    unsigned *words = malloc(bytes);
    CHECK(words);
    CHECK_OWNED(words);
    fill(words, bytes, seed);
    return words;
}

void check_kernel_reaches(void *words, size_t bytes) {
    fill(words, bytes, 41);
    gpu_add_one(words, bytes / sizeof(unsigned), NULL);
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(words, bytes, 42));
}

Gate gate_close(CUstream stream) {
    unsigned *flag = NULL;
    OK(api.cuMemHostAlloc(&flag, sizeof *flag, CU_MEMHOST_PORTABLE | CU_MEMHOST_DEVICEMAP));
    *flag = 0;
    OK(gpu_launch(gpu_kernel("wait_for"), 1, stream, (void *[]){&flag}));
    return flag;
}

void gate_open(Gate gate) {
    CHECK_EQUAL(*gate, 0); /* The kernel sets it when it has waited too long. */
    *gate = 1;
}

void run_in_threads(size_t count, void *(*function)(void *index)) {
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        CHECK(!pthread_create(&threads[i], NULL, function, (void *)i));
    for (size_t i = 0; i < count; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

void run_coroutine(void *stack, size_t bytes, void (*function)(void)) {
    ucontext_t here;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    coroutine.uc_link = &here;
    makecontext(&coroutine, function, 0);
    CHECK(!swapcontext(&here, &coroutine));
}

size_t resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)getpagesize();
}

int main(int count, char **arguments) {
    for (const Case *each = __start_cases; each < __stop_cases; each++) {
        if (count == 1) {
            printf("%s\t%s\t%s\n", each->name, *each->how ? each->how : "-", each->says);
        } else if (!strcmp(each->name, arguments[1])) {
            each->run();
            return EXIT_SUCCESS;
        }
    }
    return count == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
