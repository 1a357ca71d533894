/* The CPU's uses of memory that a kernel has just had. Every kind keeps these promises. */
#include "tests/harness/whereabouts.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* This program imports fork, so CUDA starts only with its own cuInit. */
#define BYTES (6 * MIB)
#define WORDS (BYTES / sizeof(unsigned))

static unsigned *words;

static void set_up(void) {
    gpu_start(0);
    words = counting_on_gpu(BYTES, 0);
}

static void check_child(pid_t child) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

CASE(system_calls_read_and_write_it, "native") {
    set_up();
    int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    unsigned *other = counting_on_gpu(BYTES, 77);
    CHECK_EQUAL(syscall(SYS_futex, words + 5, FUTEX_WAIT_PRIVATE, 4, NULL), -1);
    CHECK_EQUAL(errno, EAGAIN);
    CHECK_EQUAL(write(file, words, BYTES), BYTES);
    CHECK_EQUAL(pread(file, other, BYTES, 0), BYTES);
    run_kernel_on(other, BYTES);
    CHECK(counts_from(other, BYTES, 1));
}

/* The device writes pages that were pinned while the data was on the GPU. */
CASE(direct_reads_land_in_it, "native UMSHIM_LOG=error") {
    gpu_start(0);
    unsigned *source = aligned_alloc(4096, BYTES);
    unsigned *target = aligned_alloc(4096, BYTES);
    CHECK_OWNED(target);
    fill(source, BYTES, 9);
    run_kernel_on(target, BYTES);
    int file = open("/var/tmp", O_TMPFILE | O_RDWR | O_DIRECT, 0600);
    if (file < 0)
        skip("/var/tmp cannot make such a file");
    CHECK_EQUAL(write(file, source, BYTES), BYTES);
    CHECK_EQUAL(pread(file, target, BYTES, 0), BYTES);
    run_kernel_on(target, BYTES);
    CHECK(counts_from(target, BYTES, 10));
}

CASE(another_process_reads_and_writes_it, "native") {
    int go[2];
    CHECK(!pipe(go));
    pid_t parent = getpid();
    pid_t child = fork();
    if (!child) {
        struct iovec there = {NULL, BYTES};
        struct iovec here = {malloc(BYTES), BYTES};
        CHECK_EQUAL(read(go[0], &there.iov_base, sizeof there.iov_base), sizeof there.iov_base);
        CHECK_EQUAL(process_vm_readv(parent, &here, 1, &there, 1, 0), BYTES);
        CHECK(counts_from(here.iov_base, BYTES, 0));
        CHECK_EQUAL(read(go[0], &there.iov_base, sizeof there.iov_base), sizeof there.iov_base);
        CHECK_EQUAL(process_vm_writev(parent, &here, 1, &there, 1, 0), BYTES);
        _exit(0);
    }
    prctl(PR_SET_PTRACER, child);
    set_up();
    unsigned *arrays[] = {words, counting_on_gpu(BYTES, 50)};
    CHECK_EQUAL(write(go[1], arrays, sizeof arrays), sizeof arrays);
    check_child(child);
    run_kernel_on(arrays[1], BYTES);
    CHECK(counts_from(arrays[1], BYTES, 1));
}

static atomic_bool stop;
static unsigned bumps;

static void *bump_or_launch(void *index) {
    for (; index && !stop; bumps++)
        ++*(volatile unsigned *)&words[1000];
    OK(api.cuCtxSetCurrent(gpu_context));
    for (int launch = 1; !index && launch <= 300; launch++) {
        gpu_add_one(words, 1000, NULL);
        if (launch % 3 == 0)
            OK(api.cuCtxSynchronize());
    }
    stop = true;
    return NULL;
}

CASE(a_thread_writes_beside_the_kernels_words, "native UMSHIM_PREFETCH=always") {
    set_up();
    run_in_threads(2, bump_or_launch);
    CHECK(counts_from(words, 4000, 300));
    CHECK_EQUAL(words[1000], 1000 + bumps);
}

CASE(the_cpu_uses_it_while_a_kernel_waits_for_the_cpu, "native UMSHIM_LOG=error") {
    set_up();
    CUstream stream = gpu_stream();
    Gate gate = gate_close(stream);
    CHECK(counts_from(words, BYTES, 0));
    fill(words, BYTES, 100);
    gpu_add_one(words, WORDS, stream);
    gate_open(gate);
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, BYTES, 101));
}

CASE(a_kernel_waits_for_a_flag_in_it, "native UMSHIM_LOG=error") {
    set_up();
    OK(gpu_launch(gpu_kernel("wait_for"), 1, NULL, (void *[]){&words}));
    gate_open(words);
    OK(api.cuCtxSynchronize());
    CHECK_EQUAL(*words, 1);
}

static unsigned expected_in_callback;

static void check_and_add_one(void *data) {
    CHECK(counts_from(data, BYTES, expected_in_callback));
    fill(data, BYTES, expected_in_callback + 1);
    expected_in_callback += 3;
}

static void check_on_stream(CUstream stream, CUresult status, void *data) {
    (void)stream;
    OK(status);
    check_and_add_one(data);
}

static void queue_callback_between_kernels(CUstream stream, bool as_function) {
    gpu_add_one(words, WORDS, stream);
    OK(as_function ? api.cuLaunchHostFunc(stream, check_and_add_one, words)
                   : api.cuStreamAddCallback(stream, check_on_stream, words, 0));
    gpu_add_one(words, WORDS, stream);
}

CASE(host_callbacks_use_it_between_kernels, "native entries") {
    set_up();
    CUstream stream = gpu_stream();
    expected_in_callback = 1;
    for (int round = 0; round < 4; round++)
        queue_callback_between_kernels(stream, round % 2);
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, BYTES, 12));
}

CASE(so_do_those_of_cuda_13_2, "standin native") {
    set_up();
    CUresult (*launch)(CUstream, void (*)(void *), void *, unsigned) =
        dlsym(RTLD_DEFAULT, "cuLaunchHostFunc_v2");
    OK(launch(NULL, check_and_add_one, words, 0));
    run_kernel_on(words, BYTES);
    CHECK(counts_from(words, BYTES, 2));
}

CASE(so_do_a_graphs_host_nodes, "native") {
    set_up();
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUgraphNode nodes[3];
    CUDA_HOST_NODE_PARAMS call = {0};
    expected_in_callback = 1;
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    queue_callback_between_kernels(stream, true);
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(api.cuGraphGetNodes(graph, nodes, &(size_t){COUNT_OF(nodes)}));
    OK(api.cuGraphHostNodeGetParams(nodes[1], &call));
    CHECK(call.function == check_and_add_one && call.data == words);
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuGraphExecHostNodeSetParams(executable, nodes[1], &call));
    OK(api.cuGraphLaunch(executable, stream));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, BYTES, 6));
}

CASE(the_cpu_uses_it_during_a_capture, "native") {
    set_up();
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    void *device = gpu_allocate(BYTES);
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu_add_one(words, WORDS, stream);
    OK(api.cuMemcpyHtoDAsync(device, words, BYTES, stream));
    fill(words, BYTES, 10);
    OK(api.cuMemcpyDtoHAsync(words, device, BYTES, stream));
    OK(api.cuStreamEndCapture(stream, &graph));
    OK(api.cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (unsigned launch = 1; launch <= 4; launch++) {
        OK(api.cuGraphLaunch(executable, stream));
        OK(api.cuStreamSynchronize(stream));
        CHECK(counts_from(words, BYTES, 10 + launch));
    }
}

CASE(the_driver_reads_arguments_and_modules_from_it, "native") {
    set_up();
    struct {
        unsigned *words;
        unsigned count;
        char image[2 * MIB];
    } *held = malloc(sizeof *held);
    CUmodule module = NULL;
    held->words = words;
    held->count = WORDS;
    memcpy(held->image, KERNELS_PTX, sizeof KERNELS_PTX);
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&held, &held, &held}));
    OK(gpu_launch(gpu_kernel("add_one"), WORDS, NULL, (void *[]){&held->words, &held->count}));
    OK(api.cuModuleLoadData(&module, held->image));
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(words, BYTES, 1));
}

CASE(copies_and_fills_meet_the_cpus_writes, "native entries") {
    set_up();
    unsigned *other = counting(BYTES, 0);
    void *device = gpu_allocate(BYTES);
    words[7] = 1000;
    OK(api.cuMemcpyHtoD(device, words, BYTES));
    OK(api.cuMemcpyDtoH(other, device, BYTES));
    CHECK(other[7] == 1000 && words[8] == 8);
    OK(api.cuMemsetD8(words + 8, 0, 4));
    CHECK_EQUAL(words[8], 0);
    fill(other, BYTES, 5);
    OK(api.cuMemcpyAsync(words, other, BYTES, NULL));
    CHECK(counts_from(words, BYTES, 5));
}

static void check_fork_gets(unsigned seed) {
    pid_t child = fork();
    if (!child) {
        CHECK(counts_from(words, BYTES, seed));
        memset(words, 0, BYTES);
        free(words);
        exit(0);
    }
    check_child(child);
}

CASE(a_forked_child_gets_it, "native UMSHIM_LOG=error") {
    set_up();
    check_fork_gets(0);
    run_kernel_on(words, BYTES);
    Gate gate = gate_close(NULL);
    check_fork_gets(1);
    gate_open(gate);
    run_kernel_on(words, BYTES);
    CHECK(counts_from(words, BYTES, 2));
}

CASE(it_survives_a_reset, "native entries") {
    set_up();
    OK(api.cuDevicePrimaryCtxReset(0));
    CHECK_EQUAL(words[1], 1);
    gpu_start(0);
    run_kernel_on(words, BYTES);
    OK(api.cuDevicePrimaryCtxReset(0));
    CHECK(counts_from(words, BYTES, 1));
}

static bool wanted_at_exit;

__attribute__((destructor)) static void use_at_exit(void) {
    if (wanted_at_exit)
        CHECK(counts_from(words, BYTES, 1));
}

CASE(a_destructor_reads_it, "native") {
    set_up();
    run_kernel_on(words, BYTES);
    wanted_at_exit = true;
}

CASE(it_may_be_protected_during_a_capture, "native") {
    set_up();
    CUstream stream = gpu_stream();
    CUgraph graph = NULL;
    size_t page = (size_t)getpagesize();
    OK(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CHECK(!mprotect((void *)align_up((uintptr_t)words, page), page, PROT_READ));
    OK(api.cuStreamEndCapture(stream, &graph));
    CHECK(counts_from(words, BYTES, 0));
}

CASE(work_on_another_contexts_stream_counts, "standin native") {
    set_up();
    CUcontext other = NULL;
    OK(api.cuCtxCreate(&other, 0, 0));
    CUstream stream = gpu_stream();
    OK(api.cuCtxSetCurrent(gpu_context));
    gpu_add_one(words, 1000, stream);
    CHECK(counts_from(words + 1000, BYTES - 4000, 1000));
    OK(api.cuStreamSynchronize(stream));
    CHECK(counts_from(words, 4000, 1));
}

static void fork_in_handler(int signal) {
    (void)signal;
    pid_t child = _Fork();
    if (!child)
        _exit(words[9] != 9);
    waitpid(child, NULL, 0);
}

CASE(a_signal_handler_forks_while_a_launch_waits, "native UMSHIM_LOG=error") {
    set_up();
    unsigned *other = counting(BYTES, 0);
    Gate gate = gate_close(NULL);
    CHECK(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL));
    ualarm(200000, 0);
    gpu_add_one(other, WORDS, NULL);
    gate_open(gate);
    usleep(300000);
    run_kernel_on(other, BYTES);
    CHECK(counts_from(other, BYTES, 2));
}

CASE(a_protection_stays, "native") {
    set_up();
    size_t page = (size_t)getpagesize();
    char *guard = (char *)align_up((uintptr_t)words + BYTES - 2 * page, page);
    int pipes[2];
    CHECK(!pipe(pipes) && !mprotect(guard, page, PROT_NONE));
    for (int launch = 0; launch < 3; launch++) {
        run_kernel_on(words, MIB);
        CHECK(write(pipes[1], guard, 1) < 0 && errno == EFAULT);
    }
    CHECK(counts_from(words, MIB, 3));
}

CASE(it_may_be_locked_and_dropped, "native") {
    set_up();
    size_t page = (size_t)getpagesize();
    char *aligned = (char *)align_up((uintptr_t)words + 2 * MIB, page);
    CHECK(!mlock(words + 5000, 3 * page));
    CHECK(!madvise(aligned, page, MADV_DONTNEED));
    words[5001] += 10;
    run_kernel_on(words, BYTES);
    CHECK(words[5000] == 5001 && words[5001] == 5012 && *(unsigned *)(void *)aligned == 1);
}
