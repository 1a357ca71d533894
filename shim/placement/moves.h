/* Has the kinds move memory for one launch, region or hint, within the room that the GPU has. */
#pragma once

#include "shim/blocks/allocation.h"
#include "shim/blocks/move.h"

/* Where the work will run. Start with the rest zeroed. */
typedef struct Destination {
    CUstream stream;
    CUdevice device;
    bool device_known; /* otherwise it is the stream's */
    bool room_known;
    size_t free_bytes;
    size_t most; /* that may be on that GPU; 0 is UMSHIM_LIMIT */
    /* If `stream` is null this gives it, once something has to move. */
    CUstream (*find_stream)(const struct Destination *destination);
} Destination;

/* Fails if nothing may be moved now: in a capture, or in a host callback. */
bool moves_prepare(Destination *destination);

/* How many more bytes may go to its GPU: what is free there now, within UMSHIM_LIMIT. */
size_t moves_room(Destination *destination);

/* Fills in `move->stream`, and counts what was moved. */
CUresult moves_make(Destination *destination, MemoryKind kind, Move *move);

/* Tells a kind whose driver moves memory on its own that `span` is to stay home, or no longer. */
void moves_steer(Destination *destination, MemoryKind kind, Span span, bool home);
