#include "shim/heap/plan.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/base/system.h"

#include <stdio.h>

#define MOST_RETAINED (8 * GIB)

static bool blame(Obstacle *obstacle, const char *what, const char *why) {
    snprintf(obstacle->text, sizeof obstacle->text, "%s: %s", what, why);
    return false;
}

static bool choose_kinds(Plan *plan, Obstacle *obstacle) {
    const Abilities *can = &plan->abilities;
    bool can_manage = UMSHIM_MANAGED && can->managed && can->concurrent;
    plan->host_kind = can->same_pointer ? MEMORY_REGISTERED : MEMORY_PINNED;
    plan->kind = can_manage ? MEMORY_MANAGED : plan->host_kind;

    switch (option(OPTION_MEMORY)) {
    case WANT_MANAGED:
        return can_manage || blame(obstacle, "UMSHIM_MEMORY is managed",
                                   can->managed ? "a GPU lacks concurrent managed access"
                                                : "a GPU lacks managed memory");
    case WANT_REGISTERED:
        plan->kind = MEMORY_REGISTERED;
        return can->same_pointer ||
               blame(obstacle, "UMSHIM_MEMORY is registered",
                     "a GPU cannot reach registered memory at its host address");
    case WANT_PINNED:
        plan->kind = plan->host_kind = MEMORY_PINNED;
        return true;
    default:
        return true;
    }
}

bool plan_make(Plan *plan, Obstacle *obstacle) {
    /* Through any tool's dlopen first: that is where ncu attaches itself. */
    void *library = next.dlopen(DRIVER_LIBRARY, RTLD_LAZY) ? next_loaded(DRIVER_LIBRARY) : NULL;
    const char *failure = library ? driver_load(library, next_symbol) : dlerror();
    if (failure || !library)
        return blame(obstacle, "no CUDA driver", failure ? failure : "a preloaded tool hides it");
    CUresult error = cu.init(0);
    if (error)
        return blame(obstacle, "cuInit failed", driver_error_name(error));
    error = cu.get_version(&plan->driver_version);
    if (!error)
        error = devices_survey(&plan->device_count, &plan->abilities);
    if (error)
        return blame(obstacle, "cannot query the GPUs", driver_error_name(error));

    size_t device = option(OPTION_DEVICE);
    if (device != VALUE_AUTO && device >= (size_t)plan->device_count) {
        snprintf(obstacle->text, sizeof obstacle->text,
                 "UMSHIM_DEVICE is %zu: the visible GPUs are 0 to %d", device,
                 plan->device_count - 1);
        return false;
    }
    return choose_kinds(plan, obstacle);
}

CUdevice plan_device(const Plan *plan) {
    CUdevice device = 0;
    if (option(OPTION_DEVICE) != VALUE_AUTO)
        return (CUdevice)option(OPTION_DEVICE);
    /* compute-sanitizer would report a call that fails for want of a context. */
    CUcontext current = NULL;
    if (!cu.context_current(&current) && current && !cu.context_device(&device))
        return device;
    int rank = system_local_rank();
    return rank < 0 ? 0 : rank % plan->device_count;
}

size_t plan_pin_limit(void) {
    size_t limit = option(OPTION_PIN_LIMIT);
    return limit == VALUE_AUTO ? system_usable_memory() / 2 : limit;
}

size_t plan_retain(void) {
    static _Atomic size_t share;
    size_t retain = option(OPTION_RETAIN);
    if (retain != VALUE_AUTO)
        return retain;
    if (!RELAXED_LOAD(&share))
        share = size_min(system_usable_memory() / 8 / system_local_ranks(), MOST_RETAINED);
    return RELAXED_LOAD(&share);
}
