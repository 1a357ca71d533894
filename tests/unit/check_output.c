#include "shim/observe/json.h"
#include "shim/observe/output.h"
#include "tests/unit/suites.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

START_TEST(any_text_becomes_a_json_string) {
    ck_assert_str_eq(json_string("a \"b\"\\\n\xc3\xa9").text, "\"a \\\"b\\\"\\\\\\u000a\xc3\xa9\"");
    ck_assert_str_eq(json_string("\xff\xc3(\xed\xa0\x80").text,
                     "\"\\ufffd\\ufffd(\\ufffd\\ufffd\\ufffd\"");
    char endless[5000] = "";
    memset(endless, 1, sizeof endless - 1);
    JsonString cut = json_string(endless);
    ck_assert_str_eq(cut.text + strlen(cut.text) - 7, "\\u0001\"");
}
END_TEST

/* '#' in `expected` stands for the process id. */
static void check_path(const char *pattern, const char *expected) {
    char path[PATH_MAX];
    char filled[PATH_MAX];
    int before = (int)strcspn(expected, "#");
    snprintf(filled, sizeof filled, "%.*s%.0d%s", before, expected, expected[before] ? getpid() : 0,
             expected + before + (expected[before] != '\0'));
    output_path(pattern, path);
    ck_assert_str_eq(path, filled);
}

START_TEST(processes_never_share_a_file) {
    ck_assert(!chdir("/usr") && !setenv("HOME", "/home/a", true));
    output_init();
    ck_assert(!chdir("/"));
    check_path("a b.json", "/usr/a b.json");
    check_path("~/100%%-%r-%p%", "/home/a/100%-none-#%");
    setenv("PMIX_RANK", "7", true);
    check_path("/a.d/out.json", "/a.d/out.7.json");
    check_path("/a.d/out-%r", "/a.d/out-7");
    unsetenv("PMIX_RANK");
    setenv(FIRST_PROCESS_VARIABLE, "1", true);
    output_init();
    check_path("/a.d/out", "/a.d/out.#");
    check_path("/dev/stdout", "/dev/stdout");
}
END_TEST

Suite *output_suite(void) {
    return suite_of("output", (const TTest *[]){any_text_becomes_a_json_string,
                                                processes_never_share_a_file, NULL});
}
