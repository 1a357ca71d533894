#include "shim/cli/flags.h"

#include "shim/base/options.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void flags_say(const char *format, ...) {
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(stderr, "umrun: %s\n", line);
}

static void complain(const ErrorText *complaint) {
    flags_say("%s", complaint->text);
}

/* --stats alone turns the report on, so its value cannot be a separate word. */
static bool value_is_optional(Option which) {
    return which == OPTION_STATS;
}

static void print_flag(Option which) {
    const OptionInfo *info = &option_infos[which];
    const char *placeholder = values_placeholder(info->type);
    fputs("  --", stdout);
    for (const char *letter = info->name; *letter; letter++)
        putchar(*letter == '_' ? '-' : tolower(*letter));
    printf("%s%s%s%s%s", value_is_optional(which) ? "[=" : " ", placeholder,
           *placeholder && *info->words ? "|" : "", info->words,
           value_is_optional(which) ? "]" : "");
    if (*info->default_text)
        printf("  (default %s)", info->default_text);
    printf("\n        %s\n", info->help);
}

static void print_help(void) {
    puts("Usage: umrun [FLAG]... [--] PROGRAM [ARGUMENT]...\n"
         "       umrun [FLAG]... --doctor [PROGRAM]\n"
         "Runs an unmodified program so that GPU kernels can use its memory.\n\n"
         "  --doctor\n        Check the driver, the GPUs and PROGRAM; exit with 0 if all is well\n"
         "  --help, --version\n\n"
         "Each flag below sets a variable: --pin-limit sets UMSHIM_PIN_LIMIT.");
    for (Option which = 0; which < OPTION_COUNT; which++)
        print_flag(which);
    puts("\nSee umrun(1) and umshim(7).");
}

/* Returns how many words it used. */
static int apply_flag(char **words) {
    const char *name = words[0] + strspn(words[0], "-");
    size_t length = strcspn(name, "=");
    ErrorText complaint;
    Option which = options_find(name, length, &complaint);
    if (which == OPTION_COUNT) {
        flags_say("%.*s is not a flag; see umrun --help", (int)strcspn(words[0], "="), words[0]);
        exit(EXIT_USAGE);
    }
    bool separate = !name[length] && !value_is_optional(which);
    const char *value = name[length] ? name + length + 1 : "on";
    if (separate && (!(value = words[1]) || starts_with(value, "--"))) {
        flags_say("%s needs a value; see umrun --help", words[0]);
        exit(EXIT_USAGE);
    }
    if (!name[length] && !separate && words[1] && !fnmatch("?(*.)json", words[1], FNM_EXTMATCH)) {
        flags_say("write %s=%s, with the equals sign", words[0], words[1]);
        exit(EXIT_USAGE);
    }
    if (!options_set(which, value, &complaint)) {
        flags_say("%.*s%s", (int)strcspn(words[0], "="), words[0], strchr(complaint.text, ':'));
        exit(EXIT_USAGE);
    }
    char variable[64];
    snprintf(variable, sizeof variable, OPTION_PREFIX "%s", option_infos[which].name);
    setenv(variable, value, true);
    return 1 + separate;
}

Command flags_parse(char **arguments) {
    Command command = {ACTION_RUN, arguments};
    while (*command.program && **command.program == '-') {
        const char *flag = *command.program;
        if (!strcmp(flag, "--")) {
            command.program++;
            break;
        }
        if (!strcmp(flag, "--help") || !strcmp(flag, "-h")) {
            print_help();
            exit(EXIT_SUCCESS);
        }
        if (!strcmp(flag, "--version")) {
            puts("umrun " UMSHIM_VERSION);
            exit(EXIT_SUCCESS);
        }
        if (!strcmp(flag, "--doctor") || !strcmp(flag, SELF_TEST_FLAG)) {
            command.action = strcmp(flag, SELF_TEST_FLAG) ? ACTION_DOCTOR : ACTION_SELF_TEST;
            command.program++;
        } else {
            command.program += apply_flag(command.program);
        }
    }
    if (!options_load(complain))
        exit(EXIT_USAGE);
    if (command.action == ACTION_DOCTOR && command.program[0] && command.program[1])
        flags_say("--doctor ignores the words after the program; flags go before it");
    if (command.action != ACTION_SELF_TEST && option(OPTION_MAX_SIZE) < option(OPTION_THRESHOLD))
        flags_say("no request is large: UMSHIM_MAX_SIZE is below UMSHIM_THRESHOLD");
    const char *threshold = getenv(OPTION_PREFIX "THRESHOLD");
    if (command.action != ACTION_SELF_TEST && option(OPTION_OPENACC) == OPENACC_SHARE &&
        threshold && strpbrk(threshold, "123456789"))
        flags_say("UMSHIM_THRESHOLD is ignored: UMSHIM_OPENACC=share takes the whole heap");
    return command;
}
