/* Takes the clauses on shared memory out of a construct before the runtime sees it. The runtime
 * then holds no mapping of shared memory, so none can go stale, and it never writes into that
 * memory. */
#pragma once

#include "shim/offload/data_regions.h"
#include "shim/offload/hints.h"

typedef enum {
    CONSTRUCT_COMPUTE,
    CONSTRUCT_REGION, /* the start of a data or host_data region */
    CONSTRUCT_ENTER,
    CONSTRUCT_EXIT,
    CONSTRUCT_UPDATE,
} ConstructKind;

typedef struct {
    ConstructKind kind;
    Site site;
    Clauses given; /* the program's */
    Clauses kept;  /* for the runtime */
    Hints hints;
    DataRegion *region;
    Span *stale; /* pointers to shared memory in device copies, to be refreshed afterwards */
    size_t stale_count;
    void **substitutes; /* values that stand in for the program's */
    void *storage;
} Construct;

/* A construct whose clauses are all kept, until it is rewritten. */
static inline Construct construct_of(ConstructKind kind, Clauses clauses) {
    return (Construct){kind, .given = clauses, .kept = clauses};
}

/* Whether any clause could concern shared memory. Needs no runtime call. */
bool construct_is_candidate(const Clauses *clauses);

/* Changes `kept`. Set `site` first. */
void construct_rewrite(Construct *construct);

static inline bool construct_has_hints(const Construct *construct) {
    return construct->kind == CONSTRUCT_COMPUTE && hints_are_wanted();
}

/* Rewrites a candidate, and places what a kernel is handed. Set `site` first. */
void construct_prepare(Construct *construct, bool is_candidate);

/* After the runtime's call, whether or not it was rewritten. */
void construct_finish(Construct *construct);
