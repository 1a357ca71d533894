/* Threads of the shim's own. */
#pragma once

#include "shim/base/common.h"

#include <pthread.h>

/* Set by the threads that serve faults. They take no lock that a faulting thread could hold. */
extern HIDDEN _Thread_local bool thread_serves_faults;

/* Starts a detached thread that takes no signal, through a function like pthread_create. */
bool thread_start(__typeof__(pthread_create) *create, void *(*start)(void *), void *argument);
