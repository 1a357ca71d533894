/* Threads of the shim's own. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a detached thread that takes no signal, through a function like pthread_create. */
bool thread_start(__typeof__(pthread_create) *create, void *(*start)(void *), void *argument);
