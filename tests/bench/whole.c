/* Usage: whole time|memory COMMAND...; prints its milliseconds, or its peak resident MiB. */
#include "tests/bench/bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    CHECK(count > 2);
    uint64_t began = clock_now();
    pid_t child = fork();
    if (!child) {
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        _exit(execvp(arguments[2], arguments + 2));
    }
    int status = -1;
    struct rusage usage;
    CHECK(wait4(child, &status, 0, &usage) == child && status == 0);
    printf("%.6g\n", strcmp(arguments[1], "time") ? (double)usage.ru_maxrss / 1024
                                                  : seconds_since(began) * 1e3);
    return 0;
}
