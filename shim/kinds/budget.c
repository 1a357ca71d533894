#include "shim/kinds/budget.h"

#include "shim/base/options.h"
#include "shim/base/system.h"
#include "shim/blocks/blocks.h"
#include "shim/blocks/contents.h"

#define MOST_RETAINED (8 * GIB)

static _Atomic size_t charged; /* calls in flight count too */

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

static size_t unused_bytes(void) {
    blocks_lock();
    size_t bytes = contents_survey();
    blocks_unlock();
    return bytes;
}

size_t budget_room(void) {
    size_t limit = budget_pin_limit();
    size_t used = charged;
    used -= size_min(used, unused_bytes());
    return limit - size_min(limit, used);
}

bool budget_charge(size_t bytes, bool limited) {
    size_t used = atomic_fetch_add(&charged, bytes) + bytes;
    size_t limit = limited ? budget_pin_limit() : SIZE_MAX;
    if (used <= limit || used - limit <= unused_bytes())
        return true;
    charged -= bytes;
    return false;
}

void budget_refund(size_t bytes) {
    charged -= bytes;
}
