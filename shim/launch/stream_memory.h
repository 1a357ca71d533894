/* Stream memory operations. Programs register malloc memory for them, and the driver refuses them
 * on managed memory, so there a fill or a kernel stands in. */
#pragma once

#include "shim/hostmem/copies.h"

/* Notes the addresses. Returns whether the driver can take all of the operations. */
bool stream_memory_prepare(Transfer *transfer, const CUstreamBatchMemOpParams *operations,
                           size_t count);

/* Whether one is for stream_memory_stand_in, and not for the driver. */
bool stream_memory_is_refused(const CUstreamBatchMemOpParams *operation);
CUresult stream_memory_stand_in(const CUstreamBatchMemOpParams *operation, CUstream stream);

/* Ends the transfer, without a wait. */
CUresult stream_memory_finish(Transfer *transfer, CUresult result);
