/* Under the name of a network library, it allocates as such a library does its queues. */
#include <stdlib.h>

void *make_queue(size_t bytes);

void *make_queue(size_t bytes) {
    void *queue = NULL;
    return posix_memalign(&queue, 4096, bytes) ? NULL : queue;
}
