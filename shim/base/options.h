/* The settings in force. options.def lists them. */
#pragma once

#include "shim/base/values.h"

#define OPTION_PREFIX "UMSHIM_"

typedef enum {
#define OPTION(name, ...) OPTION_##name,
#include "shim/base/options.def"
#undef OPTION
    OPTION_COUNT
} Option;

enum { WANT_AUTO, WANT_OFF }; /* The kinds follow, and are known by their names. */
enum { START_AUTO, START_EAGER, START_LAZY };
enum { PREFETCH_FIRST, PREFETCH_ALWAYS, PREFETCH_NEVER };
enum { REACH_ON, REACH_OFF, REACH_ALL };
enum { OPENACC_AUTO, OPENACC_SHARE, OPENACC_COPY };
enum { OUTPUT_OFF, OUTPUT_TEXT, OUTPUT_JSON };
typedef enum { LOG_OFF, LOG_ERROR, LOG_WARN, LOG_INFO } LogLevel;

typedef struct {
    const char *name; /* without the prefix */
    const char *words;
    const char *default_text;
    const char *help;
    ValueType type;
    bool tunable; /* while the program runs */
} OptionInfo;

extern const OptionInfo option_infos[OPTION_COUNT];
extern HIDDEN _Atomic size_t option_values[OPTION_COUNT];

static inline size_t option(Option which) {
    return RELAXED_LOAD(&option_values[which]);
}

/* The value as it was given, less the blanks around it. */
const char *option_text(Option which);

typedef struct {
    char text[512];
} ErrorText;

/* Takes the name in any letter case, with or without the prefix, with hyphens or underscores.
 * Returns OPTION_COUNT, and complains, if there is none. */
Option options_find(const char *name, size_t length, ErrorText *complaint);

/* Empty text means the default. A bad value changes nothing. */
bool options_set(Option which, const char *text, ErrorText *complaint);

/* Applies the defaults, then the environment. Returns whether all was well. */
bool options_load(void (*complain)(const ErrorText *complaint));
