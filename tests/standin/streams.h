/* Queued work. Nothing runs until something waits for it or asks about it. */
#pragma once

#include "tests/standin/core.h"

typedef struct CUstream_st Stream;

typedef struct Work {
    /* Returns false while it cannot finish. Null for a marker. */
    bool (*run)(struct Work *work);
    Span uses[2];
    CUfunction kernel;
    CUstreamCallback callback;
    void (*host_function)(void *data);
    void *data;
    CUDA_MEMCPY3D copy;
    _Alignas(8) char arguments[1024];

    struct CUgraph_st *inner; /* of a child graph node, or the body of a conditional one */
    bool conditional;         /* its condition always holds, once */

    struct Work *node; /* in an executable graph: what it was made from */

    Stream *stream;
    uint64_t serial;
    uint64_t after;     /* the serial of an event that it waits for */
    bool whole_context; /* it waits for all of its context's earlier work */
    bool running;
    struct Work *next;
} Work;

struct CUstream_st {
    Context *context;
    bool blocking;
    struct CUgraph_st *capture;
};

typedef struct CUgraph_st {
    Work *first;
    int mode;
    const void *thread; /* that began the capture */
    bool ruined;
} Graph;

Stream *streams_create(Context *context, bool blocking);
Stream *streams_resolve(CUstream stream, CUstream default_stream);

/* Queues a copy of `work`, or adds it to the stream's capture. */
CUresult streams_submit(Stream *stream, Work work);

CUresult streams_finish(Stream *stream);
void streams_finish_context(Context *context);
void streams_end_captures(const Context *context);

/* Lets the queued kernels run as far as they can. */
void streams_run_kernels(void);

/* Whether any queued work uses `span`. */
bool streams_use(Span span);

/* For calls that are unsafe during a capture. Each ruins the capture that forbids it. */
bool streams_forbid_during_capture(void);
CUresult streams_refuse_if_captured(Stream *stream);
