/* The process's memory mappings. */
#pragma once

#include "shim/base/common.h"

typedef struct {
    uintptr_t start, end;
    int protection;
    bool shared;
    const char *name; /* a path, "[heap]", "[stack]" or ""; valid during the visit */
} Mapping;

/* In address order, until `visit` returns false. Allocates nothing. Fails without /proc, or a
 * free descriptor. */
bool maps_each(bool (*visit)(const Mapping *mapping, void *data), void *data);

/* Copies from an address that may not be readable. */
bool maps_read(void *to, uintptr_t from, size_t bytes);

/* Writes to private pages that may be read-only. Other threads must not be doing so nearby. */
bool maps_overwrite(void *to, const void *from, size_t bytes);

/* A descriptor, or -1. These three are for use inside malloc: they keep errno, and no thread is
 * cancelled in them. */
int maps_open_page_table(void);
void maps_close_page_table(int page_table);

typedef enum { PAGES_ABSENT, PAGES_PRESENT, PAGES_UNKNOWN } Presence;

/* Whether the CPU has any of these pages mapped. */
Presence maps_presence(int page_table, uintptr_t start, size_t bytes);

/* Fresh zero pages at an aligned address, or null. */
void *maps_create(size_t bytes, size_t alignment);
