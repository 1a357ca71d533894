/* The process's memory mappings. */
#pragma once

#include "shim/base/common.h"

typedef struct {
    uintptr_t start, end;
    int protection;
    bool shared;
    const char *name; /* a path, "[heap]", "[stack]" or ""; valid during the visit */
} Mapping;

/* In address order, until `visit` returns false. Allocates nothing. */
void maps_each(bool (*visit)(const Mapping *mapping, void *data), void *data);

/* Fresh zero pages at an aligned address, or null. */
void *maps_create(size_t bytes, size_t alignment);
