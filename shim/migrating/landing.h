/* Shows host handles to the CPU. The driver maps one for the CPU only together with taking the
 * address for it. So that is done at a landing, and the mapping is then moved to where it is
 * wanted, in one step. The pager has one landing, and allocating threads share another. */
#pragma once

#include "shim/migrating/handles.h"

/* Reserves the pager's, so that no data is later stranded for want of one. */
CUresult landing_open(void);

/* On the pager. The second moves the mapping to `to`, or with 0 drops it; the third does both. */
CUresult landing_receive(size_t bytes, Handle handle);
CUresult landing_take_off(size_t bytes, uintptr_t to);
CUresult landing_show(Span span, Handle handle);

/* On any other thread. */
CUresult landing_show_new(Span span, Handle handle);

/* The driver documents neither that its mapping may be moved, nor that mapping for a GPU leaves the
 * CPU's side alone. This tries both. */
bool landing_check(ErrorText *why_not);
