#include "shim/migrating/extent.h"

#include "cuda/driver.h"
#include "shim/base/next.h"
#include "shim/migrating/landing.h"

Span extent_alias(const Extent *extent, Span span) {
    return (Span){span.start + span_size(extent->span), span.end + span_size(extent->span)};
}

Piece *extent_piece(Extent *extent, uintptr_t address) {
    if (!span_holds(extent->span, address))
        return NULL;
    Piece *piece = &extent->pieces[(address - extent->span.start) / GRANULE];
    while (piece > extent->pieces && !piece->extent)
        piece--;
    return span_holds(piece->span, address) ? piece : NULL;
}

static CUresult add_piece(Extent *extent, Span span) {
    Piece piece = {span, extent};
    CUresult error = handles_create(&piece.host, span_size(span), CU_DEVICE_CPU);
    if (!error && !(error = handles_map(span, piece.host))) {
        if (!(error = handles_map(extent_alias(extent, span), piece.host))) {
            extent->pieces[(span.start - extent->span.start) / GRANULE] = piece;
            return landing_show_new(span, piece.host);
        }
        handles_unmap(span);
    }
    handles_release(&piece.host);
    return error;
}

CUresult extent_create(size_t bytes, size_t piece_bytes, Extent **extent) {
    uintptr_t start = 0;
    Extent *made = next.calloc(1, sizeof *made + bytes / GRANULE * sizeof(Piece));
    CUresult error = made ? handles_reserve(&start, 2 * bytes) : CUDA_ERROR_OUT_OF_MEMORY;
    if (error) {
        next.free(made);
        return error;
    }
    made->span = (Span){start, start + bytes};
    for (uintptr_t at = start; !error && at < made->span.end; at += piece_bytes)
        error = add_piece(made, (Span){at, size_min(at + piece_bytes, made->span.end)});
    if (error)
        extent_destroy(made);
    else
        *extent = made;
    return error;
}

CUresult extent_destroy(Extent *extent) {
    handles_hide(extent->span);
    FOR_EACH_PIECE (piece, extent, extent->span) {
        handles_unmap(piece->span);
        handles_unmap(extent_alias(extent, piece->span));
        handles_release(&piece->host);
        handles_release(&piece->device);
    }
    CUresult error = PERSIST(cu.address_free(extent->span.start, 2 * span_size(extent->span)));
    next.free(extent);
    return error;
}
