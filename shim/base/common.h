/* Small definitions that every layer uses. */
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
/* On an extern variable: saves the hot paths a load through the GOT. */
#define HIDDEN __attribute__((visibility("hidden")))
#define NOINLINE __attribute__((noinline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CALLER() __builtin_return_address(0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define UNPARENTHESIZE(...) __VA_ARGS__
#define RELAXED_LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t align_down(size_t value, size_t power_of_two) {
    return value & ~(power_of_two - 1);
}

static inline size_t align_up(size_t value, size_t power_of_two) {
    return align_down(value + power_of_two - 1, power_of_two);
}

/* The place of the highest set bit. `value` must not be 0. */
static inline unsigned floor_log2(uint64_t value) {
    return 63 - (unsigned)__builtin_clzl(value);
}

/* A well-mixed index of `bits` bits. */
static inline size_t hash_word(uint64_t word, unsigned bits) {
    return (word * 0x9e3779b97f4a7c15U) >> (64 - bits);
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* `prefixes` ends with a null. */
static inline bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static inline const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}
