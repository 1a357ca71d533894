/* Other devices reach memory by its pages, and would go on using those that the data has left. */
#pragma once

#include <stdbool.h>

/* Whether something shows that one may be doing so in this process now. Linux does not tell where.
 * With `warn` it says so, once. */
bool dma_forbids_moves(bool warn);

bool dma_has_camera(void);
bool dma_has_rdma(void);

/* Each notes a library that may use RDMA: among those that are loaded, by the path of one that is
 * about to be, or by its code. */
void dma_note_loaded(void);
void dma_note_opening(const char *path);
void dma_note_code(const void *code);

/* The name of the first that was noted, or null. A thread takes the loader's lock here only once
 * after a dlopen, to look at what came with that library. */
const char *dma_rdma_library(void);
