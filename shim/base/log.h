/* One-line messages on standard error. Safe inside malloc: no stdio stream, one write. */
#pragma once

#include "shim/base/options.h"

PRINTF_LIKE(2) void log_line(LogLevel level, const char *format, ...);

/* Words a failure for the caller to tell. Returns false. */
PRINTF_LIKE(2) bool log_blame(ErrorText *why, const char *format, ...);

/* For corruption only. */
PRINTF_LIKE(1) _Noreturn void log_fatal(const char *format, ...);

#define LOG_ONCE(level, ...)                                                                       \
    do {                                                                                           \
        static atomic_bool said;                                                                   \
        if (!RELAXED_LOAD(&said) && !atomic_exchange(&said, true))                                 \
            log_line(level, __VA_ARGS__);                                                          \
    } while (0)
