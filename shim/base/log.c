#include "shim/base/log.h"

#include "shim/base/guard.h"
#include "shim/base/quiet.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic pid_t noted_by;
static _Atomic dev_t error_device;
static _Atomic ino_t error_inode;

void log_after_fork(void) {
    noted_by = getpid();
}

void log_note_standard_error(void) {
    /* The child of a vfork has descriptors of its own, but these variables are its parent's. */
    if (noted_by && noted_by != getpid())
        return;
    int saved_errno = errno;
    struct stat status = {0};
    fstat(STDERR_FILENO, &status);
    error_device = status.st_dev;
    error_inode = status.st_ino;
    noted_by = getpid();
    errno = saved_errno;
}

int log_standard_error(void) {
    struct stat status = {0};
    fstat(STDERR_FILENO, &status);
    bool intact = !noted_by || (status.st_dev == error_device && status.st_ino == error_inode);
    return intact || isatty(STDERR_FILENO) ? STDERR_FILENO : -1;
}

__attribute__((format(printf, 1, 0))) static void write_line(const char *format,
                                                             va_list arguments) {
    Guard guard = guard_enter();
    char line[1024] = "umshim: ";
    size_t length = strlen(line);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    /* A path or kernel name must not break the line or drive the terminal. */
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length++] = '\n';
    Quiet quiet;
    quiet_begin(&quiet);
    TEMP_FAILURE_RETRY(write(log_standard_error(), line, length));
    quiet_end(&quiet);
    guard_leave(guard);
}

void log_line(LogLevel level, const char *format, ...) {
    if (level > option(OPTION_LOG))
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

bool log_blame(ErrorText *why, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    return false;
}

void log_fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
    abort();
}
