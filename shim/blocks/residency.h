/* Where each granule of the kinds that move is. The kinds write this, and placement reads it.
 * The table goes by address and is never freed, so it may be read while a block goes away. */
#pragma once

#include "cuda/abi.h"
#include "shim/blocks/block.h"

/* What placement remembers, under its lock. It outlasts allocations, since a loop that allocates
 * gets the same addresses each time. Work is the bytes of the granule that launches have named. */
typedef struct {
    uint64_t work;       /* since it last arrived on the GPU or came home */
    uint64_t hold;       /* the work for which it stays home, or 0 */
    uint64_t since;      /* when the pace was last taken */
    uint64_t work_then;  /* and the work at that time */
    uint64_t cycle;      /* the work of its last stay on the GPU */
    float moving_pace;   /* nanoseconds for a byte of work, going to and fro */
    float home_pace;     /* and at best while held at home */
    uint32_t sent_after; /* submission_waits when it was sent */
    uint8_t strikes;     /* stays in a row that did not pay for their moves */
    uint8_t samples;     /* of the pace in this hold */
} History;

/* Of an array that starts here, and is only ever copied. */
typedef struct {
    int64_t balance;
    uint64_t quiet_bytes; /* copied from home since the CPU last had time for it */
    uint64_t last_copy;   /* in host time */
} CopyAccount;

typedef struct {
    _Atomic uint8_t place;         /* 0 for the host, or 1 more than the GPU's number */
    atomic_bool touched;           /* the CPU has used it since it was sent */
    atomic_bool swept;             /* it came home because the CPU was going through its piece */
    atomic_bool near_edge;         /* the CPU may want only a part of that piece */
    atomic_bool preferred;         /* the program has advised that it be on a GPU */
    atomic_bool steered;           /* the driver has been told to keep it at home */
    atomic_bool backed;            /* something has used it; see contents.h */
    _Atomic uint8_t early_returns; /* times that it has been sent home since the CPU last took it */
    _Atomic uint8_t loans;         /* since placement last looked at it */
    _Atomic uint64_t
        used_in; /* the latest epoch in which a launch or a copy named it; 0 once it is freed */
    History history;
    CopyAccount copies;
} Granule;

/* Advances when placement's last decisions may no longer hold. */
extern HIDDEN _Atomic uint64_t residency_epoch;

/* For a new block. Fails if memory is short. */
bool residency_add(Span span);

/* For an address that has been in such a block. */
Granule *residency_granule(uintptr_t address);

/* For any address: a GPU, or CU_DEVICE_CPU. */
CUdevice residency_of(uintptr_t address);

/* Both take every granule that `span` overlaps. */
void residency_set(Span span, CUdevice device);
void residency_note_touch(Span span);

size_t residency_bytes_on(CUdevice device);
size_t residency_bytes_on_gpus(void);

/* The first granule from `address` on, and below `end`, that is on a GPU; or 0. */
uintptr_t residency_next_away(uintptr_t address, uintptr_t end);

static inline Span residency_granules(Span span) {
    return (Span){align_down(span.start, GRANULE), align_up(span.end, GRANULE)};
}

#define FOR_EACH_GRANULE(at, span)                                                                 \
    for (uintptr_t at = align_down((span).start, GRANULE); (at) < (span).end; (at) += GRANULE)
