#include "shim/kinds/budget.h"

#include "shim/base/system.h"
#include "shim/driver/session.h"

#define MOST_RETAINED (8 * GIB)

static _Atomic size_t locked_bytes, other_bytes; /* calls in flight count too */

size_t budget_pin_limit(void) {
    size_t limit = option(OPTION_PIN_LIMIT);
    return limit == VALUE_AUTO ? system_usable_memory() / 2 : limit;
}

size_t budget_retain(void) {
    static _Atomic size_t share;
    size_t retain = option(OPTION_RETAIN);
    if (retain != VALUE_AUTO)
        return retain;
    if (!RELAXED_LOAD(&share))
        share = size_min(system_usable_memory() / 8 / system_local_ranks(), MOST_RETAINED);
    return RELAXED_LOAD(&share);
}

size_t budget_limit(MemoryKind kind) {
    if (kind_is(kind, PAGE_LOCKED))
        return budget_pin_limit();
    return option(OPTION_LIMIT) == VALUE_AUTO ? session.gpu_memory : option(OPTION_LIMIT);
}

static _Atomic size_t *account_of(MemoryKind kind) {
    return kind_is(kind, PAGE_LOCKED) ? &locked_bytes : &other_bytes;
}

size_t budget_room(MemoryKind kind) {
    size_t limit = budget_limit(kind);
    return limit - size_min(limit, *account_of(kind));
}

Fallback budget_charge(MemoryKind kind, size_t bytes, bool limited) {
    size_t limit = limited ? budget_limit(kind) : SIZE_MAX;
    size_t used = *account_of(kind);
    do {
        if (used + bytes > limit)
            return kind_is(kind, PAGE_LOCKED) ? FALLBACK_PIN_LIMIT : FALLBACK_LIMIT;
    } while (!atomic_compare_exchange_weak(account_of(kind), &used, used + bytes));
    return FALLBACK_NONE;
}

void budget_refund(MemoryKind kind, size_t bytes) {
    *account_of(kind) -= bytes;
}
