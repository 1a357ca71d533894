/* Threads that need the shim's attention as they are created. */
#pragma once

#include <pthread.h>

/* A thread of the driver's. It runs host callbacks, where no driver call is allowed. */
int threads_create_for_driver(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument);

/* Any other thread. Its stack may come from malloc. */
int threads_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument);
