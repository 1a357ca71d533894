/* Which data a kernel is given in place, at its host address, and what follows from that. An
 * adapter takes the clauses on such data out of a construct before its runtime sees them. The
 * runtime then holds no mapping of it that could go stale, and never writes into it.
 *
 * With UMSHIM_OPENACC=share that is the whole heap, and where libgomp runs a program that requires
 * unified shared memory it is everything. Beyond that it is only what is stranded: the construct
 * needs a device copy, and has none, so the program would fail alone. */
#pragma once

#include "shim/base/options.h"
#include "shim/offload/runtime.h"
#include "shim/offload/unified.h"
#include "shim/placement/placement.h"

typedef enum {
    CONSTRUCT_COMPUTE,
    CONSTRUCT_REGION, /* the start of a data or host_data region */
    CONSTRUCT_ENTER,
    CONSTRUCT_EXIT,
    CONSTRUCT_UPDATE,
} ConstructKind;

/* The first member of an adapter's own record. Start with `placement` zeroed. */
typedef struct Construct {
    Placement placement;
    ConstructKind kind;
    Site site;
    /* Whether a clause that is left to the runtime may map something that meets `span`. */
    bool (*maps)(const struct Construct *construct, Span span);
} Construct;

static inline bool construct_enters(const Construct *construct) {
    return construct->kind != CONSTRUCT_EXIT && construct->kind != CONSTRUCT_UPDATE;
}

/* As span_overlaps, but an empty span is a pointer, and stands for the byte that it points to. */
static inline bool share_meets(Span a, Span b) {
    return span_overlaps((Span){a.start, size_max(a.end, a.start + 1)},
                         (Span){b.start, size_max(b.end, b.start + 1)});
}

static inline bool share_is_on(void) {
    return option(OPTION_OPENACC) == OPENACC_SHARE;
}

/* The other runtime shares such a program's memory by itself. */
static inline bool share_is_total(void) {
    const Runtime *runtime = unified_runtime;
    return runtime && runtime->library == LIBRARY_GOMP;
}

/* Whether `address` is host memory that a kernel can be given. */
bool share_reaches(uintptr_t address);

/* Whether it is used in place whatever the clauses say. */
bool share_covers(uintptr_t address);

/* Whether `span`, or the pointer if it is empty, is used in place. */
bool share_in_place(const Construct *construct, Span span);

/* A data clause on such memory. */
typedef struct {
    Span span;
    bool to, from; /* the copies that it asks for */
    bool finalize;
} SharedData;

/* Does what is left to do for it: counts, placement, and the waits that copies would have made. */
void share_data(Construct *construct, const SharedData *data);

/* The program is given this as a device address, so pointer queries must bear that out. */
void share_hand_out(uintptr_t address);

/* A pointer to data that is used in place is attached. */
void share_attach(uintptr_t target);

/* For a compute construct: a word that is passed by value. Returns whether it is the host's address
 * of data that has a device copy. */
bool share_pass_word(Construct *construct, uintptr_t word);

/* Data that has a device copy, and may hold pointers. `uploads` says that it may be copied now. */
void share_pass_contents(Construct *construct, Span span, bool uploads);

/* Says, once, that the program does something that needs two copies. */
void share_warn(const char *what);
#define SHARE_STATIC_TARGET "a pointer on the heap is attached to data that is not on the heap"
#define SHARE_OWN_COPY "heap data is tied to device memory of the program's own"
