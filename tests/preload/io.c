/* System calls on the shim's memory. */
#include "tests/harness/cases.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#define BYTES (8 * MIB)

static void check_file_round_trip(int flags) {
    int file = open("/var/tmp", O_TMPFILE | O_RDWR | flags, 0600);
    if (file < 0)
        skip("/var/tmp cannot make such a file");
    gpu_start(0);
    unsigned *written = aligned_alloc(4096, BYTES);
    unsigned *read_back = aligned_alloc(4096, BYTES);
    CHECK_OWNED(written);
    CHECK_OWNED(read_back);
    check_kernel_reaches(written, BYTES);
    CHECK_EQUAL(write(file, written, BYTES), BYTES);
    CHECK_EQUAL(pread(file, read_back, BYTES, 0), BYTES);
    gpu_add_one(read_back, BYTES / sizeof *read_back, NULL);
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(read_back, BYTES, 43));
    free(written);
    free(read_back);
}

CASE(read_and_write, "") {
    check_file_round_trip(0);
}

CASE(direct_io, "UMSHIM_LOG=error") {
    check_file_round_trip(O_DIRECT);
}

CASE(cross_memory_attach, "native") {
    struct iovec from = {counting(BYTES, 5), BYTES};
    struct iovec to = {counting(BYTES, 0), BYTES};
    ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    if (copied < 0 && errno == EPERM)
        skip("process_vm_readv is not allowed here");
    CHECK_EQUAL(copied, BYTES);
    CHECK(counts_from(to.iov_base, BYTES, 5));
}
