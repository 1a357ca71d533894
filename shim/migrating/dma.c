#include "shim/migrating/dma.h"

#include "shim/base/lines.h"

#include <dirent.h>
#include <fcntl.h>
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

const char *dma_sign(void) {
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
