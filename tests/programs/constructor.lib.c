/* For plugin_host local: the process's first large allocation comes from a thread that a
 * constructor waits for, while the loader holds its lock. */
#include "shim/api/umshim.h"

#include <pthread.h>
#include <stdlib.h>

int run(void);

static void *early;

static void *allocate(void *block) {
    *(void **)block = malloc(1 << 20);
    return NULL;
}

__attribute__((constructor)) static void start_worker(void) {
    pthread_t thread;
    if (!pthread_create(&thread, NULL, allocate, &early))
        pthread_join(thread, NULL);
}

int run(void) {
    void *later = malloc(1 << 20);
    int right = umshim_kind(early) && umshim_kind(later) > UMSHIM_KIND_UNREGISTERED;
    free(later);
    return !right;
}
