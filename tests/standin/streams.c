#include "tests/standin/streams.h"

#include <stdlib.h>
#include <unistd.h>

#define HANG_AFTER (5 * SECOND)
#define LONGEST_QUEUE 1024

struct CUevent_st {
    Context *context;
    CUstream generation; /* its context's legacy stream, which a reset replaces */
    uint64_t serial;
};

static Work *queue;
static uint64_t serials;
static bool held;
static Stream *capturing[16];
static _Thread_local int capture_mode;

EXPORT void standin_hold(bool hold) {
    lock();
    held = hold;
    unlock();
}

Stream *streams_create(Context *context, bool blocking) {
    Stream *stream = malloc(sizeof *stream);
    *stream = (Stream){context, blocking};
    return stream;
}

Stream *streams_resolve(CUstream stream, CUstream default_stream) {
    static _Thread_local Stream *own;
    stream = stream ? stream : default_stream;
    if (stream != CU_STREAM_PER_THREAD)
        return stream == CU_STREAM_LEGACY ? current_context()->legacy : stream;
    if (!own || own->context != current_context())
        own = streams_create(current_context(), true);
    return own;
}

static CUresult ruin(Graph *capture) {
    capture->ruined = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static Graph *blocking_capture(const Stream *stream) {
    for (size_t i = 0; stream == stream->context->legacy && i < COUNT_OF(capturing); i++)
        if (capturing[i] && capturing[i]->blocking)
            return capturing[i]->capture;
    return NULL;
}

CUresult streams_refuse_if_captured(Stream *stream) {
    Graph *capture = stream->capture ? stream->capture : blocking_capture(stream);
    return capture ? ruin(capture) : CUDA_SUCCESS;
}

bool streams_forbid_during_capture(void) {
    for (size_t i = 0; capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && i < COUNT_OF(capturing);
         i++) {
        Graph *capture = capturing[i] ? capturing[i]->capture : NULL;
        if (capture && (capture->thread == &capture_mode
                            ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                            : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && !capture_mode))
            return ruin(capture);
    }
    return false;
}

static CUresult refuse_if_context_captured(const Context *context) {
    for (size_t i = 0; i < COUNT_OF(capturing); i++)
        if (capturing[i] && capturing[i]->context == context)
            return ruin(capturing[i]->capture);
    return CUDA_SUCCESS;
}

static bool advance(uint64_t serial);

CUresult streams_submit(Stream *stream, Work work) {
    if (blocking_capture(stream))
        return ruin(blocking_capture(stream));
    Work **end = stream->capture ? &stream->capture->first : &queue;
    size_t length = 0;
    for (; *end; length++)
        end = &(*end)->next;
    if (!(*end = malloc(sizeof work)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **end = work;
    (*end)->stream = stream;
    (*end)->serial = ++serials;
    (*end)->next = NULL;
    /* Or a long run of copies would take quadratic time. */
    if (length > LONGEST_QUEUE && work.copy.width && !stream->capture)
        advance(serials);
    return CUDA_SUCCESS;
}

static bool must_precede(const Work *earlier, const Work *later) {
    const Stream *first = earlier->stream;
    const Stream *second = later->stream;
    bool legacy = first == first->context->legacy || second == first->context->legacy;
    return first == second || earlier->serial == later->after ||
           (first->context == second->context &&
            (later->whole_context || (legacy && first->blocking && second->blocking)));
}

static Work **link_to(uint64_t serial) {
    Work **link = &queue;
    while (*link && (*link)->serial != serial)
        link = &(*link)->next;
    return link;
}

/* Runs that work and what it depends on, and nothing else. Returns whether it is done. */
static bool advance(uint64_t serial) {
    for (Work *work = NULL; (work = *link_to(serial));) {
        const Work *earlier = queue;
        while (earlier != work && !must_precede(earlier, work))
            earlier = earlier->next;
        if (earlier != work) {
            if (!advance(earlier->serial))
                return false;
            continue;
        }
        if (work->running || (work->run && held))
            return false;
        work->running = true;
        bool done = !work->run || work->run(work);
        work->running = false;
        if (!done)
            return false;
        *link_to(serial) = work->next;
        free(work);
    }
    return true;
}

static CUresult wait_for(uint64_t serial) {
    for (uint64_t deadline = clock_now() + HANG_AFTER; !advance(serial);) {
        if (clock_now() > deadline)
            misuse("hang: a call waits for work that is waiting for the host");
        unlock();
        usleep(200);
        lock();
    }
    return sticky_error;
}

CUresult streams_finish(Stream *stream) {
    CUresult error = streams_refuse_if_captured(stream);
    return error || (error = streams_submit(stream, (Work){0})) ? error : wait_for(serials);
}

/* On a stream that nothing else uses, so that no later work waits for it. */
static uint64_t mark_context(Context *context) {
    streams_submit(context->markers, (Work){.whole_context = true});
    return serials;
}

void streams_finish_context(Context *context) {
    wait_for(mark_context(context));
}

void streams_end_captures(const Context *context) {
    for (size_t i = 0; i < COUNT_OF(capturing); i++)
        if (capturing[i] && capturing[i]->context == context)
            capturing[i] = NULL;
}

void streams_run_kernels(void) {
    for (uint64_t tried = 0;;) {
        const Work *work = queue;
        while (work && (work->serial <= tried || !work->kernel))
            work = work->next;
        if (!work)
            return;
        advance(tried = work->serial);
    }
}

bool streams_use(Span span) {
    for (const Work *work = queue; work; work = work->next)
        if (span_overlaps(work->uses[0], span) || span_overlaps(work->uses[1], span))
            return true;
    return false;
}

API(cuCtxSynchronize, (void)) {
    ENTER(NEEDS_CONTEXT);
    CUresult error = refuse_if_context_captured(current_context());
    return error ? error : wait_for(mark_context(current_context()));
}

API(cuStreamCreate, (CUstream * stream, unsigned flags)) {
    ENTER(NEEDS_CONTEXT);
    *stream = streams_create(current_context(), flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

API(cuStreamDestroy_v2, (CUstream stream)) {
    ENTER(NEEDS_CONTEXT);
    for (size_t i = 0; i < COUNT_OF(capturing); i++)
        if (capturing[i] == stream)
            capturing[i] = NULL;
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

STREAM_API_NEEDING(NEEDS_FOR(stream), cuStreamSynchronize, _ptsz, (CUstream stream), (stream)) {
    return streams_forbid_during_capture()
               ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
               : streams_finish(streams_resolve(stream, default_stream));
}

STREAM_API_NEEDING(NEEDS_FOR(handle), cuStreamQuery, _ptsz, (CUstream handle), (handle)) {
    Stream *stream = streams_resolve(handle, default_stream);
    if (streams_refuse_if_captured(stream) || streams_forbid_during_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    streams_submit(stream, (Work){0});
    uint64_t marker = serials;
    if (advance(marker))
        return sticky_error;
    Work *unfinished = *link_to(marker);
    if (unfinished) {
        *link_to(marker) = unfinished->next;
        free(unfinished);
    }
    return CUDA_ERROR_NOT_READY;
}

static void call_back(void *data) {
    const Work *work = data;
    if (work->callback)
        work->callback(work->stream, sticky_error, work->data);
    else
        work->host_function(work->data);
}

static bool run_callback(Work *work) {
    run_on_driver_thread(call_back, work);
    return true;
}

STREAM_API(cuStreamAddCallback, _ptsz,
           (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
           (stream, callback, data, flags)) {
    return flags ? CUDA_ERROR_INVALID_VALUE
                 : streams_submit(streams_resolve(stream, default_stream),
                                  (Work){run_callback, .callback = callback, .data = data});
}

STREAM_API(cuLaunchHostFunc, _ptsz, (CUstream stream, void (*function)(void *), void *data),
           (stream, function, data)) {
    return streams_submit(streams_resolve(stream, default_stream),
                          (Work){run_callback, .host_function = function, .data = data});
}

#if STANDIN_VERSION >= 13000
/* Of CUDA 13.2. */
STREAM_API(cuLaunchHostFunc_v2, _ptsz,
           (CUstream stream, void (*function)(void *), void *data, unsigned mode),
           (stream, function, data, mode)) {
    return mode > 1 ? CUDA_ERROR_INVALID_VALUE
                    : cuLaunchHostFunc_body(stream, function, data, default_stream);
}
#endif

API(cuEventCreate, (CUevent * event, unsigned flags)) {
    (void)flags;
    ENTER(NEEDS_CONTEXT);
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){current_context(), current_context()->legacy};
    return CUDA_SUCCESS;
}

static CUevent alive(CUevent event) {
    if (!event->context->alive || event->context->legacy != event->generation)
        misuse("an event was used after its context was destroyed");
    return event;
}

API(cuEventRecord, (CUevent event, CUstream stream)) {
    ENTER(NEEDS_CONTEXT);
    CUresult error = streams_submit(streams_resolve(stream, CU_STREAM_LEGACY), (Work){0});
    alive(event)->serial = serials;
    return error;
}

API(cuEventQuery, (CUevent event)) {
    ENTER(NEEDS_INIT);
    return advance(alive(event)->serial) ? sticky_error : CUDA_ERROR_NOT_READY;
}

API(cuEventSynchronize, (CUevent event)) {
    ENTER(NEEDS_INIT);
    return wait_for(alive(event)->serial);
}

API(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags)) {
    (void)flags;
    ENTER(NEEDS_FOR(stream));
    return streams_submit(streams_resolve(stream, CU_STREAM_LEGACY),
                          (Work){.after = event->serial});
}

#if STANDIN_VERSION >= 12050
API(cuCtxRecordEvent, (CUcontext context, CUevent event)) {
    ENTER(NEEDS_INIT);
    wait_for_reader(context);
    CUresult error = refuse_if_context_captured(context);
    if (!error)
        alive(event)->serial = mark_context(context);
    return error;
}
#endif

#if STANDIN_VERSION >= 12080
API(cuStreamGetDevice, (CUstream stream, CUdevice *device)) {
    ENTER(NEEDS_CONTEXT);
    *device = streams_resolve(stream, CU_STREAM_LEGACY)->context->device;
    return CUDA_SUCCESS;
}
#endif

API(cuStreamGetCtx, (CUstream stream, CUcontext *context)) {
    ENTER(NEEDS_CONTEXT);
    *context = streams_resolve(stream, CU_STREAM_LEGACY)->context;
    return CUDA_SUCCESS;
}

API(cuThreadExchangeStreamCaptureMode, (int *mode)) {
    ENTER(NEEDS_INIT);
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static Stream **capture_slot(const Stream *stream) {
    size_t i = 0;
    while (capturing[i] != stream)
        i++;
    return &capturing[i];
}

STREAM_API(cuStreamBeginCapture_v2, _ptsz, (CUstream handle, int mode), (handle, mode)) {
    Stream *stream = streams_resolve(handle, default_stream);
    if (stream == stream->context->legacy || stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream->capture = malloc(sizeof(Graph));
    *stream->capture = (Graph){.mode = mode, .thread = &capture_mode};
    *capture_slot(NULL) = stream;
    return CUDA_SUCCESS;
}

STREAM_API(cuStreamEndCapture, _ptsz, (CUstream handle, CUgraph *graph), (handle, graph)) {
    Stream *stream = streams_resolve(handle, default_stream);
    if (!(*graph = stream->capture))
        return CUDA_ERROR_INVALID_VALUE;
    stream->capture = NULL;
    *capture_slot(stream) = NULL;
    return (*graph)->ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

STREAM_API(cuStreamIsCapturing, _ptsz, (CUstream handle, int *status), (handle, status)) {
    Stream *stream = streams_resolve(handle, default_stream);
    *status = stream->capture ? 1 + stream->capture->ruined : 0;
    return blocking_capture(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}
