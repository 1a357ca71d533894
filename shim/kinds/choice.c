#include "shim/kinds/choice.h"

#include "shim/base/log.h"
#include "shim/base/system.h"
#include "shim/driver/session.h"
#include "shim/kinds/operations.h"
#include "shim/process/dma.h"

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

static const char *rdma_library(void) {
    return *session.start_rule.rdma_library ? session.start_rule.rdma_library : dma_rdma_library();
}

bool choice_meets_rdma(void) {
    const char *library = chosen.has_rdma ? rdma_library() : NULL;
    /* A node's other ranks would say the same. */
    if (library && chosen.automatic)
        LOG_ONCE(system_local_rank() > 0 ? LOG_INFO : LOG_WARN,
                 "large allocations are %s memory, which kernels read slowly, because %s may hand "
                 "them to an RDMA device; if it sends none, set UMSHIM_MEMORY",
                 kind_infos[chosen.host_kind].name, library);
    return library;
}

static MemoryKind choose_for_user(const Gpus *gpus, ErrorText *why_not) {
    /* Sharing goes by which memory is the heap's. */
    if (gpus->can.host_page_tables) {
        log_blame(why_not, "the GPU uses the CPU's page tables, and moves ordinary memory itself");
        return option(OPTION_OPENACC) == OPENACC_SHARE ? chosen.host_kind : MEMORY_EARLY;
    }
    if (choice_meets_rdma()) {
        log_blame(why_not, "%s may hand them to an RDMA device", rdma_library());
        return chosen.host_kind;
    }
    /* An interpreter loads its libraries late, when its arrays can no longer change their kind. */
    if (chosen.has_rdma && !session.start_rule.uses_gpu) {
        log_blame(why_not, "the program may yet load a library that hands them to an RDMA device");
        return chosen.host_kind;
    }
    return first_available(gpus, true, why_not);
}

const char *choice_make(const Gpus *gpus, ErrorText *why_not) {
    MemoryKind kind = 0;
    ErrorText reason = {""};
    while (kind < MEMORY_KINDS &&
           strcasecmp(kind_infos[kind].name, option_text(OPTION_MEMORY)) != 0)
        kind++;
    chosen = (Choice){.host_kind = first_available(gpus, false, NULL),
                      .automatic = kind == MEMORY_KINDS,
                      .has_rdma = dma_has_rdma()};
    if (chosen.has_rdma)
        dma_note_loaded();
    if (chosen.automatic) {
        kind = choose_for_user(gpus, &reason);
    } else if (!operations_of(kind)->available(gpus, true, &reason)) {
        log_blame(why_not, "UMSHIM_MEMORY is %s: %s", kind_infos[kind].name, reason.text);
        return NULL;
    }
    chosen.kind = kind;
    if (kind_is(kind, MOVES))
        return kind_infos[kind].name;
    chosen.host_kind = kind;
    chosen.obstacle = reason;
    if (*reason.text)
        log_line(LOG_INFO, "the shim does not move large allocations to the GPU: %s", reason.text);
    return kind_infos[kind].name;
}
