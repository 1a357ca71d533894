#include "shim/process/dma.h"

#include "shim/base/guard.h"
#include "shim/base/lines.h"
#include "shim/base/log.h"
#include "shim/process/libraries.h"
#include "shim/process/objects.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define VIDEO_MAJOR 81
#define PINNED "memory is pinned for RDMA or io_uring"

static bool has_fixed_buffers(int descriptor) {
    char path[64];
    char target[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strcmp(target, "anon_inode:[io_uring]") != 0)
        return false;
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", descriptor);
    return lines_number(path, "UserBufs:", 1) > 0;
}

static const char *sign_of(DIR *descriptors, const char *name) {
    struct stat file;
    if (fstatat(dirfd(descriptors), name, &file, 0))
        return NULL;
    int descriptor = (int)strtol(name, NULL, 10);
    if (S_ISCHR(file.st_mode) && major(file.st_rdev) == VIDEO_MAJOR)
        return "a video device is open";
    if (!S_ISCHR(file.st_mode) && !file.st_size && has_fixed_buffers(descriptor))
        return PINNED;
    int flags = S_ISREG(file.st_mode) || S_ISBLK(file.st_mode) ? fcntl(descriptor, F_GETFL) : -1;
    return flags >= 0 && flags & O_DIRECT ? "a file is open with O_DIRECT" : NULL;
}

static bool exists(const char *pattern) {
    glob_t found = {0};
    bool any = !glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found);
    globfree(&found);
    return any;
}

bool dma_has_camera(void) {
    return exists("/dev/video*");
}

/* InfiniBand, RoCE and EFA; Slingshot; Omni-Path. */
bool dma_has_rdma(void) {
    return exists("/dev/{infiniband/uverbs,cxi,hfi1_}*");
}

static char rdma_library[64];
static atomic_bool rdma_library_claimed, rdma_library_found;
static atomic_uint openings;

static void note_library(const char *path) {
    if (!library_is(path, LIBRARY_NETWORK) || atomic_exchange(&rdma_library_claimed, true))
        return;
    snprintf(rdma_library, sizeof rdma_library, "%s", file_name(path));
    rdma_library_found = true;
}

static int note_object(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size, (void)data;
    note_library(info->dlpi_name);
    return rdma_library_found;
}

void dma_note_loaded(void) {
    dl_iterate_phdr(note_object, NULL);
}

void dma_note_opening(const char *path) {
    note_library(path);
    dma_note_loaded();
    openings++;
}

void dma_note_code(const void *code) {
    Object object;
    if (!rdma_library_found && objects_find(code, &object))
        note_library(object.path);
}

const char *dma_rdma_library(void) {
    static _Thread_local unsigned seen;
    if (!rdma_library_found && seen != openings) {
        seen = openings;
        dma_note_loaded();
    }
    return rdma_library_found ? rdma_library : NULL;
}

static const char *find_sign(void) {
    /* RDMA counts its pages here, and so does io_uring in some kernels; the CUDA driver does not.
     */
    if (lines_number("/proc/self/status", "VmPin:", 0))
        return PINNED;
    const char *sign = NULL;
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return NULL;
    for (const struct dirent *each = NULL; !sign && (each = readdir(descriptors));)
        if (*each->d_name != '.')
            sign = sign_of(descriptors, each->d_name);
    closedir(descriptors);
    return sign;
}

bool dma_forbids_moves(bool warn) {
    Guard guard = guard_enter();
    const char *sign = find_sign();
    guard_leave(guard);
    if (sign && warn)
        LOG_ONCE(LOG_WARN,
                 "large allocations stay on the host, where kernels read them slowly, while "
                 "%s: a device may be using their pages",
                 sign);
    return sign;
}
