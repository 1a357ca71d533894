#include "shim/base/values.h"

#include "shim/base/units.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char blanks[] = " \t";

static bool find_word(const char *words, const char *text, size_t *index) {
    size_t length = strlen(text);
    for (*index = 0; *words; ++*index) {
        size_t word_length = strcspn(words, "|");
        if (word_length == length && !strncasecmp(words, text, length))
            return true;
        words += word_length + (words[word_length] == '|');
    }
    return false;
}

/* People write a switch in many ways, and STATS=1 must not make a file named "1". */
static const char *usual_spelling(const char *text) {
    size_t index = 0;
    if (find_word("1|yes|true|on", text, &index))
        return "on";
    if (find_word("0|no|false|none", text, &index))
        return "off";
    return strcasecmp(text, "warning") ? text : "warn";
}

/* Reads a whole number within bounds, and the blanks around it. */
static bool take_number(const char **text, long lowest, long highest, int *number) {
    char *end = NULL;
    long value = strtol(*text, &end, 10);
    if (end == *text || value < lowest || value > highest)
        return false;
    *text = end + strspn(end, blanks);
    *number = (int)value;
    return true;
}

bool values_parse_cpus(const char *text, cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    do {
        int first = 0;
        if (!take_number(&text, 0, CPU_SETSIZE - 1, &first))
            return false;
        int last = first;
        if (*text == '-') {
            text++;
            if (!take_number(&text, first, CPU_SETSIZE - 1, &last))
                return false;
        }
        for (int cpu = first; cpu <= last; cpu++)
            CPU_SET((size_t)cpu, cpus);
    } while (*text++ == ',');
    return text[-1] == '\0';
}

bool values_parse_priority(const char *text, Priority *priority) {
    static const struct {
        char name[5];
        int policy, lowest, highest;
    } classes[] = {
        {"nice", SCHED_OTHER, -20, 19}, {"fifo", SCHED_FIFO, 1, 99}, {"rr", SCHED_RR, 1, 99}};

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        size_t length = strlen(classes[i].name);
        if (strncasecmp(text, classes[i].name, length) != 0)
            continue;
        text += length + strspn(text + length, " \t:=");
        priority->policy = classes[i].policy;
        return take_number(&text, classes[i].lowest, classes[i].highest, &priority->level) &&
               !*text;
    }
    return false;
}

bool values_names_match(const char *names, const char *path) {
    static const char separators[] = ",:; \t";
    const char *file = file_name(path);
    for (;;) {
        names += strspn(names, separators);
        int length = (int)strcspn(names, separators);
        if (!length)
            return false;
        char entry[PATH_MAX];
        int end = snprintf(entry, sizeof entry, "%.*s", length, names);
        if (!fnmatch(file_name(entry), file, 0))
            return true;
        if ((size_t)end + sizeof ".*" <= sizeof entry) {
            memcpy(entry + end, ".*", sizeof ".*");
            if (!fnmatch(file_name(entry), file, 0))
                return true;
        }
        names += length;
    }
}

static bool parse_amount(ValueType type, const char *words, const char *text, size_t *value) {
    if (find_word(words, text, value)) {
        *value = strcasecmp(text, "auto") ? VALUE_NONE : VALUE_AUTO;
        return true;
    }
    if (type == VALUE_SIZE)
        return units_parse(text, value);
    int number = 0;
    bool valid = take_number(&text, 0, SHRT_MAX, &number) && !*text;
    *value = (size_t)number;
    return valid;
}

/* A word that names a stream or a format must not quietly become a file of that name. */
static bool parse_path(const char *words, const char *text, size_t *value) {
    text = find_word("text|stderr", text, value) ? "on" : usual_spelling(text);
    if (find_word(words, text, value))
        return true;
    bool mistaken = find_word("on|stdout|-", text, value);
    *value = VALUE_FILE;
    return !mistaken;
}

bool values_parse(ValueType type, const char *words, const char *text, size_t *value) {
    cpu_set_t cpus;
    Priority priority;
    *value = *text != '\0';
    switch (type) {
    case VALUE_WORD:
        text = usual_spelling(text);
        return find_word(words, text, value) ||
               (!strcasecmp(text, "off") && find_word(words, "never", value));
    case VALUE_SIZE:
    case VALUE_NUMBER:
        return parse_amount(type, words, text, value);
    case VALUE_PATH:
        return parse_path(words, text, value);
    case VALUE_NAMES:
        return true;
    case VALUE_CPUS:
        return !*text || values_parse_cpus(text, &cpus);
    case VALUE_PRIORITY:
        return !*text || values_parse_priority(text, &priority);
    }
    return false;
}

static const struct {
    char placeholder[12];
    char description[56];
} types[] = {
    [VALUE_WORD] = {"", ""},
    [VALUE_SIZE] = {"SIZE", "a size such as 64K or 1.5G"},
    [VALUE_NUMBER] = {"N", "a number from 0 up"},
    [VALUE_PATH] = {"FILE", "a file name"},
    [VALUE_NAMES] = {"NAMES", "a list of names such as libmpi,libucp"},
    [VALUE_CPUS] = {"CPUS", "a list of CPUs such as 0-3,8"},
    [VALUE_PRIORITY] = {"CLASS:N", "nice:N (-20 to 19), fifo:N or rr:N (1 to 99)"},
};

const char *values_description(ValueType type) {
    return types[type].description;
}

const char *values_placeholder(ValueType type) {
    return types[type].placeholder;
}
