/* Where the pages of managed memory are. As in NVIDIA's driver, a fault brings 64 KiB, and with it
 * any aligned span of up to 2 MiB that is then more than half present.
 *
 * A page that leaves the host is taken out of the CPU's page table, and GPUs use a second mapping.
 * So the page table tells which pages the CPU has touched since, and those are then brought back.
 */
#pragma once

#include "tests/standin/memory.h"

void paging_add(Region *region);
void paging_remove(const Region *region);

/* A GPU uses the start of `span`. Returns where that is afterwards, and how much is with it. */
CUdevice paging_access(const Region *region, Span span, CUdevice device, size_t *size);

void paging_prefetch(const Region *region, Span span, CUdevice device);
void paging_advise(const Region *region, Span span, int advice, CUdevice device);
size_t paging_advised_bytes(const Region *region, Span span);

/* Spoils the contents, and drops them from the GPU. */
void paging_discard(const Region *region, Span span);

/* Counts the CPU's touches so far, and evicts what no longer fits. Returns the bytes on GPUs. */
size_t paging_settle(void);

size_t paging_bytes_on(const Region *region, Span span, CUdevice device);
