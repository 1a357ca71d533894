#include "shim/kinds/choice.h"

#include "shim/base/log.h"
#include "shim/kinds/operations.h"

#include <strings.h>

Choice chosen;

/* The last kind in the table is always available. */
static MemoryKind first_available(const Gpus *gpus, bool may_move) {
    MemoryKind kind = 0;
    ErrorText why_not;
    while (!kind_is(kind, GPU_VISIBLE) || (kind_is(kind, MOVES) && !may_move) ||
           !operations_of(kind)->available(gpus, false, &why_not))
        kind++;
    return kind;
}

const char *choice_make(const Gpus *gpus, ErrorText *why_not) {
    MemoryKind kind = 0;
    ErrorText reason;
    while (kind < MEMORY_KINDS &&
           strcasecmp(kind_infos[kind].name, option_text(OPTION_MEMORY)) != 0)
        kind++;
    if (kind == MEMORY_KINDS) {
        kind = first_available(gpus, true);
    } else if (!operations_of(kind)->available(gpus, true, &reason)) {
        log_blame(why_not, "UMSHIM_MEMORY is %s: %s", kind_infos[kind].name, reason.text);
        return NULL;
    }
    chosen = (Choice){kind, kind_is(kind, MOVES) ? first_available(gpus, false) : kind};
    return kind_infos[kind].name;
}
