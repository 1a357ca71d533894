#include "shim/launch/callbacks.h"

#include "shim/base/next.h"
#include "shim/driver/submission.h"
#include "shim/kinds/choice.h"
#include "shim/migrating/loans.h"

/* Never freed: a graph may still be running when it is destroyed. */
static Callback *_Atomic in_graphs;

bool callbacks_need_wrapping(void) {
    return kind_is(chosen.kind, SHIM_PAGED);
}

Callback *callbacks_wrap(Callback callback) {
    Callback *wrapped = next.malloc(sizeof *wrapped);
    if (wrapped)
        *wrapped = callback;
    return wrapped;
}

void callbacks_discard(Callback *wrapped) {
    if (wrapped->ticket)
        quarantine_close(wrapped->ticket);
    next.free(wrapped);
}

static void run(const Callback *callback, CUstream stream, CUresult status) {
    submission_begin_at_once();
    loans_after_work();
    if (callback->function)
        callback->function(callback->data);
    else
        callback->stream_callback(stream, status, callback->data);
    loans_after_work();
    submission_end();
}

void callbacks_run_on_stream(CUstream stream, CUresult status, void *wrapped) {
    Callback callback = *(Callback *)wrapped;
    callbacks_discard(wrapped);
    run(&callback, stream, status);
}

void callbacks_run_function(void *wrapped) {
    callbacks_run_on_stream(NULL, CUDA_SUCCESS, wrapped);
}

static void run_node(void *wrapped) {
    run(wrapped, NULL, CUDA_SUCCESS);
}

void callbacks_wrap_node(CUDA_HOST_NODE_PARAMS *node) {
    Callback *known = in_graphs;
    while (known && (known->function != node->function || known->data != node->data))
        known = known->next;
    if (!known && node->function &&
        (known = callbacks_wrap((Callback){node->function, .data = node->data, .next = in_graphs})))
        while (!atomic_compare_exchange_weak(&in_graphs, &known->next, known))
            continue;
    if (known)
        *node = (CUDA_HOST_NODE_PARAMS){run_node, known};
}

void callbacks_unwrap_node(CUDA_HOST_NODE_PARAMS *node) {
    const Callback *wrapped = node->data;
    if (node->function == run_node)
        *node = (CUDA_HOST_NODE_PARAMS){wrapped->function, wrapped->data};
}
