/* Pointers to data that is used in place, which are attached in a struct that has a device copy.
 * The runtime is not told of them: their host value is right on both sides. */
#pragma once

#include "shim/offload/runtime.h"

bool attachments_any(void);

/* The caller gives the device copy the pointer's value. */
void attachments_add(const Site *site, uintptr_t holder);

/* Brings the device copy up to date, as a detach does. Returns false if there is no such one. */
bool attachments_remove(const Site *site, uintptr_t holder, bool finalize);

/* Before `span` is copied back, which must not undo what the host has stored in them since. */
void attachments_refresh(const Site *site, Span span);

bool attachments_within(const Site *site, Span span);
void attachments_forget(const Site *site, Span span);
