/* One-line messages on standard error. Safe inside malloc: no stdio stream, one write. */
#pragma once

#include "shim/base/options.h"

PRINTF_LIKE(2) void log_line(LogLevel level, const char *format, ...);

/* Words a failure for the caller to tell. Returns false. */
PRINTF_LIKE(2) bool log_blame(ErrorText *why, const char *format, ...);

/* A program that closes its descriptors may get number 2 for a file of data. So only the file that
 * was noted last, or a terminal, is taken for standard error; otherwise this gives -1. */
void log_note_standard_error(void);
int log_standard_error(void);

void log_after_fork(void);

/* For corruption only. */
PRINTF_LIKE(1) _Noreturn void log_fatal(const char *format, ...);

#define LOG_ONCE(level, ...)                                                                       \
    do {                                                                                           \
        static atomic_bool said;                                                                   \
        if (!RELAXED_LOAD(&said) && !atomic_exchange(&said, true))                                 \
            log_line(level, __VA_ARGS__);                                                          \
    } while (0)
