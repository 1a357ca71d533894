/* Keeps threads' stacks in memory that a forked child has from its first instruction. */
#pragma once

#include <pthread.h>

/* pthread_create, for a thread whose stack may come from malloc. */
int stacks_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*start)(void *), void *argument);
