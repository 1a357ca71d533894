/* Puts the granules of one array where they belong, whichever kind they are of. */
#pragma once

#include "shim/placement/moves.h"

/* One look at the arrays that a name leads to. */
typedef struct {
    Destination *destination;
    size_t uses;          /* by launches, since the last look */
    bool is_first;        /* for this name */
    bool after_wait;      /* the program has waited for the GPU since this name's last use */
    uint64_t stale_below; /* what no launch has named since this epoch may be pushed out */

    bool changed;       /* something moved, or its hold began or ended */
    bool incomplete;    /* something that should be on the GPU is not */
    bool short_of_room; /* and it is for want of room */
} Review;

/* `span` lies in `allocation`. With `named_before`, only its granules that have been named count.
 */
void policy_place(Review *review, const Allocation *allocation, Span span, bool named_before);

/* Forgets the CPU's touches so far, so that they cannot undo a move that the program asks for. */
void policy_start_afresh(Span span);
