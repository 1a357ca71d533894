/* The unit tests: the core without its hooks, so that the sanitizers can watch it. */
#include "shim/base/next.h"
#include "shim/process/objects.h"
#include "tests/unit/suites.h"

int main(void) {
    next_resolve();
    objects_init();
    SRunner *runner = srunner_create(settings_suite());
    srunner_add_suite(runner, structures_suite());
    srunner_add_suite(runner, output_suite());
    srunner_add_suite(runner, heap_suite());
    srunner_add_suite(runner, moves_suite());
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

Suite *suite_of(const char *name, const TTest *const *tests) {
    Suite *suite = suite_create(name);
    TCase *group = tcase_create(name);
    tcase_set_timeout(group, 120);
    for (; *tests; tests++)
        tcase_add_test(group, *tests);
    suite_add_tcase(suite, group);
    return suite;
}
