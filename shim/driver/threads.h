/* The threads that the driver starts. They run host callbacks, where no driver call is allowed. */
#pragma once

#include <pthread.h>

/* The thread allocates from the normal heap, and follows UMSHIM_DRIVER_CPUS and _PRIORITY. */
int threads_create_for_driver(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument);
