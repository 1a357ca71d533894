#include "shim/observe/output.h"

#include "shim/base/log.h"
#include "shim/base/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_KEPT_DESCRIPTOR 200

static char start_directory[PATH_MAX];
static pid_t first_process;

void output_init(void) {
    if (!getcwd(start_directory, sizeof start_directory))
        strcpy(start_directory, ".");
    const char *first = secure_getenv(FIRST_PROCESS_VARIABLE);
    first_process = first ? (pid_t)strtol(first, NULL, 10) : getpid();
}

bool output_is_first_process(void) {
    return getpid() == first_process;
}

static void append(char path[PATH_MAX], const char *text, size_t length) {
    size_t used = strlen(path);
    snprintf(path + used, PATH_MAX - used, "%.*s", (int)length, text);
}

static void append_number(char path[PATH_MAX], const char *before, int number) {
    size_t used = strlen(path);
    snprintf(path + used, PATH_MAX - used, "%s%d", before, number);
}

/* A shell does not expand the tilde in --stats=~/report. */
static const char *append_directory(char path[PATH_MAX], const char *pattern) {
    const char *home = starts_with(pattern, "~/") ? secure_getenv("HOME") : NULL;
    if (*pattern != '/')
        snprintf(path, PATH_MAX, "%.*s/", PATH_MAX - 2, home ? home : start_directory);
    return home ? pattern + 2 : pattern;
}

bool output_path(const char *pattern, char path[PATH_MAX]) {
    *path = '\0';
    pattern = append_directory(path, pattern);
    int rank = system_rank();
    bool unique = strstr(pattern, "%p") || starts_with(pattern, "/dev/");
    bool add_rank = !unique && rank >= 0 && !strstr(pattern, "%r");
    bool add_process = !unique && !output_is_first_process() && (rank < 0 || getpid() != getpgrp());
    const char *extension = strrchr(file_name(pattern), '.');

    for (const char *at = pattern;; at++) {
        if (at == extension || (!*at && !extension)) {
            if (add_rank)
                append_number(path, ".", rank);
            if (add_process)
                append_number(path, ".", getpid());
        }
        if (!*at)
            return add_process;
        if (starts_with(at, "%r") && rank < 0) {
            append(path, "none", strlen("none")); /* The launcher must not overwrite rank 0's. */
            at++;
        } else if (starts_with(at, "%p") || starts_with(at, "%r")) {
            append_number(path, "", *++at == 'p' ? getpid() : rank);
        } else {
            append(path, at, 1);
            at += starts_with(at, "%%");
        }
    }
}

Output output_keep(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status))
        return NO_OUTPUT;
    size_t first = size_min(FIRST_KEPT_DESCRIPTOR, (size_t)getdtablesize() / 2);
    return (Output){fcntl(descriptor, F_DUPFD_CLOEXEC, (int)first), status.st_dev, status.st_ino};
}

Output output_create(Option setting) {
    char path[PATH_MAX];
    output_path(option_text(setting), path);
    int mode = starts_with(path, "/dev/") ? O_APPEND : O_CREAT | O_TRUNC;
    int file = open(path, O_WRONLY | O_CLOEXEC | mode, 0666);
    if (file < 0) {
        log_line(LOG_ERROR, OPTION_PREFIX "%s: cannot write %s: %s", option_infos[setting].name,
                 path, strerror(errno));
        return NO_OUTPUT;
    }
    Output output = output_keep(file);
    close(file);
    return output;
}

bool output_intact(const Output *output) {
    struct stat status;
    return !fstat(output->descriptor, &status) && status.st_dev == output->device &&
           status.st_ino == output->inode;
}
