/* An extent is the memory behind one migrating block, in pieces that each move as a whole.
 *
 * A piece always has a host handle, and a device handle while it is away. One of them is mapped for
 * the GPUs at the piece's address, so a kernel can always reach it. The CPU's side of that address
 * is the host handle while the piece is at home, and a trap while it is away. */
#pragma once

#include "shim/blocks/block.h"
#include "shim/migrating/handles.h"
#include "shim/migrating/workers.h"

typedef struct Extent Extent;

typedef struct {
    Span span;
    Extent *extent;
    Handle host, device;
    bool in_transit; /* its errand is with the pager */
    Errand errand;
} Piece;

struct Extent {
    Span span; /* as many addresses follow it, where the host handles are mapped for copies */
    Extent *next;
    Piece pieces[]; /* a slot for each granule; a piece uses that of its first */
};

CUresult extent_create(size_t bytes, size_t piece_bytes, Extent **extent);
CUresult extent_destroy(Extent *extent);

/* The piece that holds `address`, or null past the end. */
Piece *extent_piece(Extent *extent, uintptr_t address);

/* Where copies find the host's side of a part of the extent. */
Span extent_alias(const Extent *extent, Span span);

#define FOR_EACH_PIECE(piece, extent, within)                                                      \
    for (Piece *piece = extent_piece(extent, (within).start);                                      \
         (piece) && (piece)->span.start < (within).end;                                            \
         (piece) = extent_piece(extent, (piece)->span.end))
