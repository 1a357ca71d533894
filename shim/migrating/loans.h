/* A loan gives the CPU a copy of 64 KiB that stays on the GPU. It needs no remapping, so it serves
 * a touch that cannot wait for the GPU to be idle, and one that wants only a little.
 *
 * Loans are recalled, and their changes written back, before the program gives the GPU more work.
 * One that is made while the GPU may be working is racing: a kernel may write beside the CPU's
 * bytes. Those are also recalled whenever the program may have learnt that work is done. */
#pragma once

#include "shim/base/spans.h"
#include "shim/migrating/link.h"

extern HIDDEN _Atomic size_t loans_out, loans_racing;

/* From any thread but the pager. */
void loans_recall_all(void);

/* Inside a submission, before the driver's call. */
static inline void loans_before_work(void) {
    if (UNLIKELY(loans_out))
        loans_recall_all();
}

/* After a driver call of the program's, and around its host callbacks. */
static inline void loans_after_work(void) {
    if (UNLIKELY(loans_racing))
        loans_recall_all();
}

/* The rest is the pager's. */

static inline Span loans_unit(uintptr_t address) {
    return (Span){align_down(address, LINK_UNIT), align_down(address, LINK_UNIT) + LINK_UNIT};
}

void loans_lend(uintptr_t address);
size_t loans_bytes_in(Span span);

/* Returns false if a loan there must stay out, because its pages are pinned. */
bool loans_recall(Span span);

/* Their memory is going away. */
void loans_cancel(Span span);

/* Recalls racing loans now and then, for a kernel and a thread that watch each other's writes.
 * Returns when to call again, or 0. */
uint64_t loans_expire(void);
