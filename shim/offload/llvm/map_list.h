/* Rewrites the clauses of one of libomptarget's constructs, as share.h describes. Entries name each
 * other by position, so none is taken out: it becomes a value instead. */
#pragma once

#include "shim/offload/llvm/library.h"
#include "shim/offload/share.h"

typedef struct {
    void *base, *begin;
    size_t size;
    uint64_t type;
} MapEntry;

typedef struct {
    Construct base;
    size_t count;
    MapList given; /* the program's */
    MapList kept;  /* for the runtime */
    void *storage;
} LlvmConstruct;

/* Changes `kept`, and places what a kernel is handed. Set `base.site` first. */
void map_list_prepare(LlvmConstruct *construct);

/* For an entry that a user-defined mapper adds while the runtime works on the construct. */
void map_list_rewrite_added(LlvmConstruct *construct, MapEntry *entry);

/* After the runtime's call, whether or not it was prepared. */
void map_list_finish(LlvmConstruct *construct);
