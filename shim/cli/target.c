#include "shim/cli/target.h"

#include "shim/process/libraries.h"
#include "shim/process/objects.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool is_runnable(const char *path) {
    struct stat status;
    if (access(path, X_OK) || stat(path, &status))
        return false;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode);
}

bool target_find(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s", name);
    if (strchr(name, '/'))
        return is_runnable(path);
    const char *rest = getenv("PATH");
    for (rest = rest ? rest : "/bin:/usr/bin";; rest++) {
        int length = (int)strcspn(rest, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? rest : ".", name);
        if (is_runnable(path))
            return true;
        if (!*(rest += length))
            break;
    }
    errno = ENOENT;
    return false;
}

static bool is_static(const char *path) {
    Image image;
    if (!image_open(&image, path))
        return false;
    /* The loader itself has no interpreter either, and does preload. */
    bool found = !image_has_interpreter(&image) && !starts_with(file_name(path), "ld-") &&
                 strcmp(file_name(path), "ld.so") != 0;
    image_close(&image);
    return found;
}

const char *target_obstacle(const char *path) {
    struct stat status;
    if (stat(path, &status))
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_gid != getgid())
        return "is setgid";
    if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
        return "is given file capabilities";
    if (image_class(path) == ELFCLASS32)
        return "is a 32-bit program";
    return is_static(path) ? "is statically linked" : NULL;
}

/* What the loader prints for --list: lines of "name => path (address)". */
static char listing[256 * KIB];

static void list_libraries(const char *path) {
    Object loader;
    int ends[2];
    if (!objects_find((const void *)getauxval(AT_BASE), &loader) || pipe2(ends, O_CLOEXEC))
        return;
    char *arguments[] = {(char *)(uintptr_t)loader.path, "--list", (char *)(uintptr_t)path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child = 0;
    int error = posix_spawn(&child, loader.path, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got = 0; (got = read(ends[0], listing + length, sizeof listing - 1 - length)) > 0;)
        length += (size_t)got;
    close(ends[0]);
    if (!error)
        waitpid(child, NULL, 0);
}

static const char *locate_library(const char *library) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "\t%s => ", library);
    const char *start = strstr(listing, path);
    const char *end = start ? strstr(start, " (0x") : NULL;
    if (!end)
        return NULL;
    start += strlen(path);
    snprintf(path, sizeof path, "%.*s", (int)(end - start), start);
    return path;
}

StartRule target_judge(const char *path) {
    if (image_class(path) == ELFCLASS64)
        list_libraries(path);
    StartRule rule = start_rule_of(path, locate_library);
    char name[sizeof rule.rdma_library];
    for (const char *line = listing; !*rule.rdma_library && (line = strchr(line, '\t')); line++) {
        snprintf(name, sizeof name, "%.*s", (int)strcspn(line + 1, " \n"), line + 1);
        if (library_is(name, LIBRARY_NETWORK))
            memcpy(rule.rdma_library, name, sizeof name);
    }
    return rule;
}

bool target_uses_nvidia_openacc(void) {
    return strstr(listing, "\tlibacchost.so") || strstr(listing, "\tlibaccdevice.so");
}
