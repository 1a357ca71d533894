#include "shim/placement/copy_account.h"

#include "shim/placement/history.h"

#define SHARE_AT_HOME 16
#define LOAN_COST (8 * MIB)

/* Many cores go through memory this much faster than the link carries it. */
#define CPU_SPEED_UP 4
/* What a runtime does between two copies. */
#define RUNTIME_PAUSE (50 * MICROSECOND)

bool copy_account_is_quiet(CopyAccount *account, size_t bytes, uint64_t host_time) {
    int64_t gap = (int64_t)(host_time - account->last_copy);
    account->last_copy = host_time;
    return gap < (int64_t)(history_link_time(bytes) / CPU_SPEED_UP + RUNTIME_PAUSE);
}

static int64_t round_trip(size_t bytes) {
    size_t whole = align_up(bytes, GRANULE);
    return bytes ? (int64_t)(history_round_trip(whole) * (whole / GRANULE)) : 0;
}

bool copy_account_enter(CopyAccount *account, const CopyFinding *finding) {
    bool may_earn = finding->sees_touches || finding->quiet;
    int64_t most = round_trip(finding->home + finding->away);
    account->balance += (int64_t)(finding->away + (may_earn ? finding->home / SHARE_AT_HOME : 0)) -
                        (int64_t)(finding->borrowed * LOAN_COST);
    account->balance = account->balance < most ? account->balance : most;
    account->quiet_bytes = finding->quiet ? account->quiet_bytes + finding->home : 0;

    int64_t cost = round_trip(finding->home);
    bool on_credit = account->balance >= 0 && 2 * account->quiet_bytes >= (uint64_t)cost;
    if (!cost || !may_earn || (account->balance < cost && !on_credit))
        return false;
    account->balance -= cost;
    account->quiet_bytes = 0;
    return true;
}
