/* The mappings and attachments that the runtime was not told of, because their memory is shared.
 *
 * They are kept so that sharing can be undone. A shared struct cannot point to a part that has a
 * device copy, since the host would then find a device address in it. So when such a part is
 * attached, the struct's allocation is "separated": the runtime gets the mappings that it missed,
 * and treats the allocation as it would without the shim until that is freed. */
#pragma once

#include "shim/blocks/allocation.h"
#include "shim/offload/gomp.h"

/* Whether UMSHIM_OPENACC lets any memory be shared. */
bool presence_may_share(void);

/* Whether clauses on `address` are to be dropped. `allocation` may be null. */
bool presence_is_shared(uintptr_t address, Allocation *allocation);

/* The same, for a routine's operand: first readies the heap and this device's mappings. */
bool presence_is_shared_at(const Site *site, uintptr_t address);

/* Ends the sharing of the allocation that holds `address`, if it is shared. Returns whether. */
bool presence_separate(const Site *site, uintptr_t address);

/* If the allocation was separated on another device, brings this one up to date. */
void presence_catch_up(const Site *site, uintptr_t address);

typedef struct {
    Span span;
    unsigned short kind;
    uintptr_t structure; /* the struct, if this is a member that is mapped on its own */
    bool structured;     /* it ends with its region */
} Mapped;

void presence_enter(const Site *site, const Mapped *mapped);

/* Returns whether that was its last reference. */
bool presence_leave(const Site *site, const Mapped *mapped, bool finalize);

/* Whether a mapping holds all of `span`. */
bool presence_holds(const Site *site, Span span);

/* The pointer at `holder` is attached to shared memory, where its host value is right. */
void presence_attach(const Site *site, uintptr_t holder, size_t bias);

/* Returns false if that attachment is the runtime's. */
bool presence_detach(const Site *site, uintptr_t holder, bool finalize);

/* The runtime has shut a device down, and lost its own mappings. */
void presence_forget_device(CUdevice device);
