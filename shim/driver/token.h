/* A token is a page that is registered only so that the driver itself acts on it. Unregistering one
 * waits for the current context's work, and is the one such wait that a capture survives. */
#pragma once

#include "cuda/abi.h"

/* Each gives what the driver's call would give the program. */
CUresult token_register(void **token, unsigned flags);
CUresult token_unregister(void *token);

/* For a token whose context has gone. */
void token_discard(void *token);
