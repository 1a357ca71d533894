/* Decides whether an array that is only ever copied is worth sending to the GPU.
 *
 * What the CPU does with it at home cannot be seen, so sending it is a bet. Copies that stay on the
 * GPU earn what they save, and moves and loans are paid for. Copies at home earn a sixteenth, which
 * so bounds what lost bets cost. Where the CPU has had no time for the array between its copies,
 * one bet is made on credit. All amounts are the bytes that the link carries in that time. */
#pragma once

#include "shim/blocks/residency.h"

/* What one copy found. */
typedef struct {
    size_t home, away; /* bytes */
    size_t borrowed;   /* granules that are away, and that the CPU has used since the last copy */
    bool quiet;        /* the CPU has had no time for it */
    bool sees_touches; /* otherwise it stays home when in doubt */
} CopyFinding;

/* Whether the CPU has had too little time since the last copy to go through `bytes`. */
bool copy_account_is_quiet(CopyAccount *account, size_t bytes, uint64_t host_time);

/* Returns whether to send what is at home, and then charges for that. */
bool copy_account_enter(CopyAccount *account, const CopyFinding *finding);
