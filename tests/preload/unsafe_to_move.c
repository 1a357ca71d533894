/* Where memory must not be of a kind that moves: beside RDMA, and on shared page tables. */
#include "tests/harness/whereabouts.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define AUTO "standin managed native UMSHIM_MEMORY=auto "
#define BYTES (4 * MIB)
#define RDMA_WARNING "registered memory.* libibverbs.so.1 may hand them to an RDMA device"

static void make_rdma_device(void) {
    const char *scratch = getenv("SCRATCH");
    CHECK(scratch && !chdir(scratch) && !mkdir("dev", 0700) && !mkdir("dev/infiniband", 0700));
    CHECK(!close(creat("dev/infiniband/uverbs0", 0600)));
}

typedef void *MakeQueue(size_t bytes);

static const char *library_path(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/programs/%s", getenv("BUILD"), name);
    return path;
}

static MakeQueue *load_as(const char *name) {
    char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s", getenv("SCRATCH"), name);
    CHECK(!symlink(library_path("queues.lib.so"), link));
    MakeQueue *make_queue = dlsym(dlopen(link, RTLD_NOW), "make_queue");
    CHECK(make_queue);
    return make_queue;
}

static void check_new_array_is(int kind) {
    unsigned *words = malloc(BYTES);
    CHECK_KIND(words, kind);
    check_kernel_reaches(words, BYTES);
    free(words);
}

static int type_of(const void *pointer) {
    int type = 0;
    OK(api.cuPointerGetAttributes(1, &(int){CU_POINTER_ATTRIBUTE_MEMORY_TYPE}, &(void *){&type},
                                  pointer));
    return type;
}

CASE_SAYING(with_an_rdma_device_and_library_auto_is_registered, AUTO, RDMA_WARNING) {
    make_rdma_device();
    load_as("libibverbs.so.1");
    gpu_start(0);
    check_new_array_is(UMSHIM_KIND_REGISTERED);
    CHECK_EQUAL(type_of(malloc(BYTES)), 0);
}

CASE(the_library_alone_changes_nothing, AUTO) {
    load_as("libibverbs.so.1");
    gpu_start(0);
    check_new_array_is(expected_kind());
}

CASE_SAYING(a_library_that_comes_late_counts_from_then_on, AUTO, RDMA_WARNING) {
    make_rdma_device();
    gpu_start(0);
    unsigned *earlier = counting(BYTES, 0);
    CHECK_EQUAL(type_of(earlier), 0);
    load_as("libibverbs.so.1");
    check_new_array_is(UMSHIM_KIND_REGISTERED);
    CHECK_EQUAL(type_of(earlier), CU_MEMORYTYPE_DEVICE);
}

CASE_SAYING(so_does_one_that_comes_with_another, AUTO, RDMA_WARNING) {
    make_rdma_device();
    gpu_start(0);
    check_new_array_is(UMSHIM_KIND_MANAGED);
    CHECK(dlopen(library_path("needs_verbs.so"), RTLD_NOW));
    check_new_array_is(UMSHIM_KIND_REGISTERED);
}

CASE(managed_memory_that_was_asked_for_is_not_disguised, "standin managed native") {
    make_rdma_device();
    load_as("libucp.so.0");
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    int managed = 0;
    OK(api.cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, words));
    CHECK(managed && type_of(words) == CU_MEMORYTYPE_DEVICE);
}

CASE(a_network_librarys_own_buffers_never_move, "moving native UMSHIM_RESERVE=16M") {
    MakeQueue *make_queue = load_as("libmlx5-rdmav34.so");
    gpu_start(0);
    for (size_t bytes = 96 * KIB; bytes < 100 * MIB; bytes *= 8) {
        void *queue = make_queue(bytes);
        CHECK_KIND(queue, UMSHIM_KIND_REGISTERED);
        check_kernel_reaches(queue, bytes);
    }
    check_new_array_is(expected_kind());
}

CASE_SAYING(managed_memory_stays_home_while_a_device_may_use_it, "standin managed native",
            "O_DIRECT") {
    gpu_start(0);
    unsigned *words = counting(BYTES, 0);
    int file = open("/proc/self/exe", O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (file < 0)
        skip("this file system has no O_DIRECT");
    run_kernel_on(words, BYTES);
    CHECK_AT_HOME(words, BYTES);
    close(file);
    for (int launch = 0; launch < 8; launch++)
        run_kernel_on(words, BYTES);
    CHECK_ON_GPU(words, BYTES);
    CHECK(counts_from(words, BYTES, 9));
}

CASE(on_shared_page_tables_memory_is_left_alone,
     AUTO "STANDIN_PAGEABLE=1 STANDIN_HOST_PAGE_TABLES=1") {
    gpu_start(0);
    check_new_array_is(UMSHIM_KIND_UNREGISTERED);
    unsigned *words = malloc(BYTES);
    OK(api.cuMemcpyHtoD(gpu_allocate(BYTES), words, BYTES));
    OK(api.cuMemAdvise(words, BYTES, CU_MEM_ADVISE_SET_READ_MOSTLY, 0));
    CHECK_EQUAL(STANDIN(count)("advice"), 1);
    CHECK_KIND(words, UMSHIM_KIND_UNREGISTERED);
    CHECK_EQUAL(umshim_counter("driver_calls"), 0);
    CHECK_EQUAL(STANDIN(contexts)(0), 1);
    free(words);
}
