/* Wraps the program's host callbacks. The GPU's work cannot finish while one runs, so the pager
 * must know of it, and what it borrows must be back before the work after it starts. */
#pragma once

#include "cuda/abi.h"
#include "shim/heap/quarantine.h"

/* One of the two functions is set. */
typedef struct Callback {
    void (*function)(void *data);
    CUstreamCallback stream_callback;
    void *data;
    Ticket *ticket; /* is closed first, unless it is null */
    struct Callback *next;
} Callback;

/* Whether callbacks have to be wrapped even when they have no ticket. */
bool callbacks_need_wrapping(void);

/* A copy that is freed once it has run, or null. It is the data of these two. */
Callback *callbacks_wrap(Callback callback);
void callbacks_run_function(void *wrapped);
void callbacks_run_on_stream(CUstream stream, CUresult status, void *wrapped);

/* The driver has refused it. */
void callbacks_discard(Callback *wrapped);

/* Replaces a graph's host node by one that runs it wrapped, any number of times; or undoes that. */
void callbacks_wrap_node(CUDA_HOST_NODE_PARAMS *node);
void callbacks_unwrap_node(CUDA_HOST_NODE_PARAMS *node);
