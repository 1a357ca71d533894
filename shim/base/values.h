/* Parses the values of settings, by type. */
#pragma once

#include "shim/base/common.h"

#include <sched.h>

typedef enum {
    VALUE_WORD,
    VALUE_SIZE,
    VALUE_NUMBER,
    VALUE_PATH,
    VALUE_NAMES,
    VALUE_CPUS,
    VALUE_PRIORITY,
} ValueType;

/* A size or number that was given as a keyword. "none" exceeds every size: no limit. */
#define VALUE_NONE SIZE_MAX
#define VALUE_AUTO (SIZE_MAX - 1)
/* A path that is no keyword. */
#define VALUE_FILE (SIZE_MAX - 2)

/* `words` holds keywords, parted by '|'. A word or path gives the index of its keyword; names,
 * CPUs and priorities give whether they are set. */
bool values_parse(ValueType type, const char *words, const char *text, size_t *value);

/* What the type accepts beside its keywords, as a phrase and as a placeholder. */
const char *values_description(ValueType type);
const char *values_placeholder(ValueType type);

/* "0-3,8" */
bool values_parse_cpus(const char *text, cpu_set_t *cpus);

typedef struct {
    int policy; /* SCHED_OTHER, SCHED_FIFO or SCHED_RR */
    int level;  /* the nice value, or the real-time priority */
} Priority;

/* "nice:5", "fifo:10" or "rr:10" */
bool values_parse_priority(const char *text, Priority *priority);

/* Whether a list such as "libmpi, hwloc*" names this file. "libmpi" names libmpi.so.40. */
bool values_names_match(const char *names, const char *path);
