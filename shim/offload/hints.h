/* Turns the clauses on managed memory into prefetches of exactly their range. */
#pragma once

#include "shim/launch/prefetch.h"
#include "shim/offload/gomp.h"

/* The hints of one construct. Start with `site` set and the rest zeroed. */
typedef struct {
    const Site *site;
    Prefetcher prefetcher;
} Hints;

/* Data that enters a region. An empty span stands for a bare pointer, and so its allocation. */
void hints_enter(Hints *hints, const Allocation *allocation, Span span);

void hints_update(Hints *hints, const Allocation *allocation, Span span, bool to_device);
