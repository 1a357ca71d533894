/* What each kind of memory in kinds.def does in its own way. */
#pragma once

#include "cuda/kinds.h"
#include "shim/blocks/block.h"
#include "shim/blocks/move.h"
#include "shim/driver/gpus.h"

typedef struct {
    /* Whether this machine has it. `named` says that UMSHIM_MEMORY asks for it. */
    bool (*available)(const Gpus *gpus, bool named, ErrorText *why_not);

    /* Both run in the shim's context. A kind that the driver owns sets `base` and `handle`; another
     * is given them. Neither waits for the program's work. */
    CUresult (*obtain)(BlockMemory *memory);
    CUresult (*release)(const BlockMemory *memory);
    size_t spare_bytes; /* taken beside each block */

    /* For a kind that moves. The first keeps the residency table. The second says whether the
     * CPU can read that page without taking from the GPU what it has not taken already. */
    CUresult (*move)(Move *move);
    bool (*is_at_hand)(uintptr_t address);

    /* The rest are for one that is paged on demand. */

    /* Enters in that table what the CPU has taken back. */
    void (*notice_touches)(Span span);
    /* Has `device` use the pages at home rather than take them, or undoes that. */
    void (*steer)(Span span, CUdevice device, bool home);
    /* The same for every GPU, until the allocation is freed. */
    void (*keep_home)(Span span);
    /* Brings the pages home now, whatever work is queued. */
    void (*fetch)(Span span);
    /* Memory is being handed out, and must owe nothing to its last owner. `span` may be empty, and
     * otherwise its granules hold nothing else. Returns whether they may now hold anything. */
    bool (*renew)(Span span);
} KindOperations;

#define KIND(id, name, api_value, traits, operations) extern HIDDEN const KindOperations operations;
#include "cuda/kinds.def"
#undef KIND

static inline const KindOperations *operations_of(MemoryKind kind) {
    static const KindOperations *const table[MEMORY_KINDS] = {
#define KIND(id, name, api_value, traits, operations) &operations,
#include "cuda/kinds.def"
#undef KIND
    };
    return table[kind];
}
