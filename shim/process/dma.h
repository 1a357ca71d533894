/* Other devices reach memory by its pages, and would go on using those that the data has left. */
#pragma once

#include <stdbool.h>

/* Whether something shows that one may be doing so in this process now. Linux does not tell where.
 * With `warn` it says so, once. */
bool dma_forbids_moves(bool warn);

bool dma_has_camera(void);
bool dma_has_rdma(void);

/* The name of a library that may use RDMA, if one has been loaded; or null. */
const char *dma_rdma_library(void);
