/* Rewrites the clauses of one of libgomp's constructs, as share.h describes. */
#pragma once

#include "shim/offload/gomp/data_regions.h"
#include "shim/offload/gomp/library.h"

typedef struct {
    Construct base;
    Clauses given;  /* the program's */
    Clauses kept;   /* for the runtime */
    bool *in_place; /* for each that is given */
    DataRegion *region;
    Span *stale; /* pointers in device copies that are to be given their host value */
    size_t stale_count;
    void *storage;
} GompConstruct;

/* A construct whose clauses are all kept, until it is rewritten. */
static inline GompConstruct construct_of(ConstructKind kind, Clauses clauses) {
    return (GompConstruct){{.kind = kind}, clauses, clauses};
}

/* Changes `kept`, and places what a kernel is handed. Set `base.site` first. */
void construct_prepare(GompConstruct *construct);

/* After the runtime's call, whether or not it was prepared. */
void construct_finish(GompConstruct *construct);
