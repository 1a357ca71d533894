#include "shim/base/options.h"
#include "shim/base/units.h"
#include "tests/harness/random.h"
#include "tests/unit/suites.h"

#include <stdlib.h>

static size_t complaints;
static ErrorText last;

static void note(const ErrorText *complaint) {
    complaints++;
    last = *complaint;
}

START_TEST(values_as_people_type_them) {
    static const struct {
        Option option;
        const char *text;
        size_t value;
    } cases[] = {
        {OPTION_THRESHOLD, "64K", 64 * KIB},
        {OPTION_THRESHOLD, "64k", 64 * KIB},
        {OPTION_THRESHOLD, "64KB", 64 * KIB},
        {OPTION_THRESHOLD, "64 KiB", 64 * KIB},
        {OPTION_THRESHOLD, "1.5G", 3 * GIB / 2},
        {OPTION_THRESHOLD, ".5m", MIB / 2},
        {OPTION_THRESHOLD, "2Gi", 2 * GIB},
        {OPTION_THRESHOLD, " 4096 B\r\n", 4096},
        {OPTION_THRESHOLD, "\"1M\"", MIB},
        {OPTION_THRESHOLD, "0", 0},
        {OPTION_THRESHOLD, "", 64 * KIB},
        {OPTION_LIMIT, "None", VALUE_NONE},
        {OPTION_RETAIN, "AUTO", VALUE_AUTO},
        {OPTION_DEVICE, "3", 3},
        {OPTION_MEMORY, "OFF", WANT_OFF},
        {OPTION_MEMORY, "0", WANT_OFF},
        {OPTION_MEMORY, "auto", WANT_AUTO},
        {OPTION_START, "LAZY", START_LAZY},
        {OPTION_PREFETCH, "never", PREFETCH_NEVER},
        {OPTION_OPENACC, "share", OPENACC_SHARE},
        {OPTION_REACH, "no", REACH_OFF},
        {OPTION_LOG, "Warning", LOG_WARN},
        {OPTION_LOG, "info", LOG_INFO},
        {OPTION_STATS, "1", OUTPUT_TEXT},
        {OPTION_STATS, "JSON", OUTPUT_JSON},
        {OPTION_STATS, "my report.txt", VALUE_FILE},
        {OPTION_TRACE, "false", OUTPUT_OFF},
        {OPTION_DRIVER_CPUS, "0-3, 8", 1},
        {OPTION_DRIVER_PRIORITY, "FIFO:10", 1},
        {OPTION_DRIVER_PRIORITY, "nice -5", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(options_set(cases[i].option, cases[i].text, &last), "%s", last.text);
        ck_assert_msg(option(cases[i].option) == cases[i].value, "%s", cases[i].text);
    }
}
END_TEST

START_TEST(bad_values_are_named_and_change_nothing) {
    static const struct {
        Option option;
        const char *text;
    } cases[] = {
        {OPTION_THRESHOLD, "-1"},
        {OPTION_THRESHOLD, "64X"},
        {OPTION_THRESHOLD, "1,5G"},
        {OPTION_THRESHOLD, "65.536"},
        {OPTION_THRESHOLD, "K"},
        {OPTION_THRESHOLD, "1e6"},
        {OPTION_THRESHOLD, "none"},
        {OPTION_LIMIT, "99999999999999999999999"},
        {OPTION_LIMIT, "9999P"},
        {OPTION_DEVICE, "-1"},
        {OPTION_DEVICE, "0,1"},
        {OPTION_MEMORY, "pin"},
        {OPTION_TRACE, "1"},
        {OPTION_DRIVER_CPUS, "3-1"},
        {OPTION_DRIVER_CPUS, "1,"},
        {OPTION_DRIVER_PRIORITY, "10"},
        {OPTION_DRIVER_PRIORITY, "fifo:0"},
    };
    options_load(note);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t before = option(cases[i].option);
        ck_assert_msg(!options_set(cases[i].option, cases[i].text, &last), "%s", cases[i].text);
        ck_assert(strstr(last.text, cases[i].text) &&
                  strstr(last.text, option_infos[cases[i].option].name));
        ck_assert_uint_eq(option(cases[i].option), before);
    }
}
END_TEST

START_TEST(the_environment_is_checked) {
    setenv("UMSHIM_TRESHOLD", "1M", true);
    setenv("UMSHIM_LIMIT", "2G", true);
    setenv("UMSHIM_RETAIN", "", true);
    ck_assert(!options_load(note));
    ck_assert_uint_eq(complaints, 1);
    ck_assert(strstr(last.text, "UMSHIM_TRESHOLD") && strstr(last.text, " THRESHOLD"));
    ck_assert_uint_eq(option(OPTION_LIMIT), 2 * GIB);
    ck_assert_uint_eq(option(OPTION_RETAIN), VALUE_AUTO);
}
END_TEST

START_TEST(names_match_as_expected) {
    ck_assert(values_names_match("libucp, libmpi", "/usr/lib/libmpi.so.40"));
    ck_assert(values_names_match("/opt/bin/solver:x", "./solver"));
    ck_assert(values_names_match("libopen-*", "libopen-pal.so.40"));
    ck_assert(!values_names_match("libmpi", "libmpi_cxx.so"));
    ck_assert(!values_names_match(" , ", "solver"));
}
END_TEST

START_TEST(a_formatted_size_reads_back) {
    uint64_t random = 1;
    for (int i = 0; i < 100000; i++) {
        size_t size = random_size(&random, 0, 59);
        size_t read = 0;
        if (!units_parse(units_format(size).text, &read) ||
            size_max(read, size) - size_min(read, size) > size / 19)
            ck_abort_msg("%zu is not %s", size, units_format(size).text);
    }
}
END_TEST

/* What the parser does with any bytes at all is for the sanitizers to judge. */
START_TEST(fuzzed_values_are_taken_or_named) {
    static const char *const pieces[] = {"0",    "9",    "64",   "18446744073709551615",
                                         ".",    "-",    ",",    ":",
                                         " ",    "\"",   "'",    "K",
                                         "iB",   "G",    "auto", "none",
                                         "nice", "fifo", "%s",   "%n",
                                         "|",    "\xff", "\n",   "*",
                                         "[",    "/"};
    uint64_t random = 1;
    size_t taken = 0;
    for (int i = 0; i < 100000; i++) {
        char text[6000] = "";
        char *end = text;
        for (uint64_t n = random_next(&random) % (i % 1000 ? 6 : 2500); n && end < text + 5900; n--)
            end = stpcpy(end, pieces[random_next(&random) % COUNT_OF(pieces)]);
        Option which = (Option)(random_next(&random) % OPTION_COUNT);
        if (options_set(which, text, &last))
            taken++;
        else if (!strstr(last.text, option_infos[which].name))
            ck_abort_msg("no name in: %s", last.text);
        options_find(text, strlen(text), &last);
        values_names_match(text, "libmpi.so");
    }
    ck_assert(taken > 1000 && taken < 99000);
}
END_TEST

Suite *settings_suite(void) {
    return suite_of(
        "settings",
        (const TTest *[]){values_as_people_type_them, bad_values_are_named_and_change_nothing,
                          the_environment_is_checked, names_match_as_expected,
                          a_formatted_size_reads_back, fuzzed_values_are_taken_or_named, NULL});
}
