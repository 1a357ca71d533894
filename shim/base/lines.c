#include "shim/base/lines.h"

#include "shim/base/guard.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static void read_lines(int file, bool (*visit)(char *line, void *data), void *data) {
    char buffer[PATH_MAX + 256];
    size_t kept = 0;
    ssize_t got = 0;
    while ((got = TEMP_FAILURE_RETRY(read(file, buffer + kept, sizeof buffer - kept))) > 0) {
        char *line = buffer;
        char *end = buffer + kept + got;
        for (char *stop = NULL; (stop = memchr(line, '\n', (size_t)(end - line)));
             line = stop + 1) {
            *stop = '\0';
            if (!visit(line, data))
                return;
        }
        kept = (size_t)(end - line) % sizeof buffer; /* An overlong line loses its start. */
        memmove(buffer, line, kept);
    }
}

bool lines_each(const char *path, bool (*visit)(char *line, void *data), void *data) {
    Guard guard = guard_enter();
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        read_lines(file, visit, data);
        close(file);
    }
    guard_leave(guard);
    return file >= 0;
}

typedef struct {
    const char *label;
    size_t number;
} NumberSearch;

static bool find_number(char *line, void *data) {
    NumberSearch *search = data;
    if (!starts_with(line, search->label))
        return true;
    char *start = line + strlen(search->label);
    char *end = NULL;
    size_t number = strtoull(start, &end, 10);
    if (end != start)
        search->number = number;
    return false;
}

size_t lines_number(const char *path, const char *label, size_t otherwise) {
    NumberSearch search = {label, otherwise};
    lines_each(path, find_number, &search);
    return search.number;
}
