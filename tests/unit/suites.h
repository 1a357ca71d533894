#pragma once

#include <check.h>

/* `tests` ends with a null. Each runs in a process of its own. */
Suite *suite_of(const char *name, const TTest *const *tests);

Suite *settings_suite(void);
Suite *structures_suite(void);
Suite *output_suite(void);
Suite *heap_suite(void);
Suite *moves_suite(void);
