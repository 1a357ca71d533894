/* A kernel on malloc memory, as a program under the shim would run it. */
#pragma once

#define SELF_TEST_LABEL "Self-test  "

/* Call in a process that has the preload. Prints the outcome and returns an exit status. */
int self_test_run(void);
