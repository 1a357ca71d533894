#include "shim/base/options.h"

#include "shim/base/image.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define TUNABLE true
#define FIXED false

const OptionInfo option_infos[OPTION_COUNT] = {
#define OPTION(name, type, words, default_text, tunable, help)                                     \
    {#name, words, default_text, help, VALUE_##type, tunable},
#include "shim/base/options.def"
#undef OPTION
};

/* Messages work before the settings are loaded. */
_Atomic size_t option_values[OPTION_COUNT] = {[OPTION_LOG] = LOG_WARN};

/* Copies, since programs overwrite their environment. */
static char given_texts[OPTION_COUNT][PATH_MAX];
static bool given[OPTION_COUNT];

const char *option_text(Option which) {
    return given[which] ? given_texts[which] : option_infos[which].default_text;
}

static bool is_named(const char *declared, const char *name, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (!declared[i] ||
            (name[i] == '-' ? declared[i] != '_' : strncasecmp(name + i, declared + i, 1) != 0))
            return false;
    return declared[length] == '\0';
}

static void complain_of_name(const char *name, size_t length, ErrorText *complaint) {
    size_t used = (size_t)snprintf(complaint->text, sizeof complaint->text,
                                   "%.*s is not a setting; after " OPTION_PREFIX " comes one of",
                                   (int)size_min(length, 80), name);
    for (Option which = 0; which < OPTION_COUNT; which++)
        used += (size_t)snprintf(complaint->text + used, sizeof complaint->text - used, " %s",
                                 option_infos[which].name);
}

Option options_find(const char *name, size_t length, ErrorText *complaint) {
    size_t prefix = strlen(OPTION_PREFIX);
    size_t skip = length >= prefix && !strncasecmp(name, OPTION_PREFIX, prefix) ? prefix : 0;
    for (Option which = 0; which < OPTION_COUNT; which++)
        if (is_named(option_infos[which].name, name + skip, length - skip))
            return which;
    complain_of_name(name, length, complaint);
    return OPTION_COUNT;
}

/* Drops blanks, the carriage return of a Windows file, and the quotes that an env-file keeps. */
static bool tidy(const char *text, char clean[PATH_MAX]) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1]))
        length--;
    if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text) {
        text++;
        length -= 2;
    }
    snprintf(clean, PATH_MAX, "%.*s", (int)size_min(length, PATH_MAX), text);
    return length < PATH_MAX;
}

static bool reject(Option which, const char *text, ErrorText *complaint) {
    const OptionInfo *info = &option_infos[which];
    const char *description = values_description(info->type);
    snprintf(complaint->text, sizeof complaint->text, OPTION_PREFIX "%s: \"%.200s\" is not %s%s%s",
             info->name, text, description, *description && *info->words ? ", or " : "",
             info->words);
    return false;
}

bool options_set(Option which, const char *text, ErrorText *complaint) {
    const OptionInfo *info = &option_infos[which];
    char clean[PATH_MAX];
    size_t value = 0;
    if (!tidy(text, clean) ||
        !values_parse(info->type, info->words, *clean ? clean : info->default_text, &value))
        return reject(which, clean, complaint);
    if (!UMSHIM_MANAGED && which == OPTION_MEMORY && !strcasecmp(clean, "managed")) {
        *complaint =
            (ErrorText){OPTION_PREFIX "MEMORY: this build has no managed memory (it was "
                                      "made with MANAGED=0); use migrating, registered or pinned"};
        return false;
    }
    if (info->type == VALUE_PATH && value == VALUE_FILE && image_is_program(clean)) {
        snprintf(complaint->text, sizeof complaint->text,
                 OPTION_PREFIX "%s: needs a file to write, but \"%.200s\" is a program", info->name,
                 clean);
        return false;
    }
    given[which] = *clean != '\0';
    if (given[which])
        memcpy(given_texts[which], clean, strlen(clean) + 1);
    RELAXED_STORE(&option_values[which], value);
    /* Sharing has one rule for the whole heap. */
    if (option(OPTION_OPENACC) == OPENACC_SHARE) {
        RELAXED_STORE(&option_values[OPTION_THRESHOLD], 0);
        given[OPTION_THRESHOLD] = true;
        strcpy(given_texts[OPTION_THRESHOLD], "0");
    }
    return true;
}

static bool load_variable(const char *variable, ErrorText *complaint) {
    size_t length = strcspn(variable, "=");
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)length, variable);
    const char *text = secure_getenv(name);
    if (!text || !*text)
        return true;
    Option which = options_find(variable, length, complaint);
    return which != OPTION_COUNT && options_set(which, text, complaint);
}

bool options_load(void (*complain)(const ErrorText *complaint)) {
    for (Option which = 0; which < OPTION_COUNT; which++) {
        const OptionInfo *info = &option_infos[which];
        size_t value = 0;
        values_parse(info->type, info->words, info->default_text, &value);
        RELAXED_STORE(&option_values[which], value);
        given[which] = false;
    }
    bool valid = true;
    for (char **variable = environ; variable && *variable; variable++) {
        ErrorText complaint;
        if (starts_with(*variable, OPTION_PREFIX) && !load_variable(*variable, &complaint)) {
            complain(&complaint);
            valid = false;
        }
    }
    return valid;
}
