#include "shim/kinds/choice.h"

#include "shim/base/log.h"
#include "shim/kinds/operations.h"

#include <strings.h>

Choice chosen;

/* The last kind in the table is always available. */
static MemoryKind first_available(const Gpus *gpus, bool may_move, ErrorText *why_not) {
    MemoryKind kind = 0;
    ErrorText reason;
    while (!kind_is(kind, GPU_VISIBLE) || (kind_is(kind, MOVES) && !may_move) ||
           !operations_of(kind)->available(gpus, false, kind_is(kind, MOVES) ? why_not : &reason))
        kind++;
    return kind;
}

const char *choice_make(const Gpus *gpus, ErrorText *why_not) {
    MemoryKind kind = 0;
    ErrorText reason = {""};
    while (kind < MEMORY_KINDS &&
           strcasecmp(kind_infos[kind].name, option_text(OPTION_MEMORY)) != 0)
        kind++;
    if (kind == MEMORY_KINDS) {
        kind = first_available(gpus, true, &reason);
    } else if (!operations_of(kind)->available(gpus, true, &reason)) {
        log_blame(why_not, "UMSHIM_MEMORY is %s: %s", kind_infos[kind].name, reason.text);
        return NULL;
    }
    chosen = kind_is(kind, MOVES) ? (Choice){kind, first_available(gpus, false, NULL)}
                                  : (Choice){kind, kind, reason};
    if (*chosen.obstacle.text)
        log_line(LOG_INFO, "large allocations cannot move to the GPU: %s", chosen.obstacle.text);
    return kind_infos[kind].name;
}
