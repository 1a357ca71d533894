#include "shim/migrating/cpu_side.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/blocks/residency.h"
#include "shim/migrating/landing.h"
#include "shim/migrating/loans.h"
#include "shim/migrating/userfault.h"

static void arrive(const Piece *piece) {
    residency_set(piece->span, CU_DEVICE_CPU);
    userfault_wake(piece->span);
}

CUresult cpu_side_turn_back(Errand *errand) {
    const Piece *piece = errand->subject;
    CUresult error = landing_show(piece->span, piece->host);
    if (error)
        log_fatal("the data at %#zx can neither go to the GPU nor stay: %s", piece->span.start,
                  driver_error_name(error));
    arrive(piece);
    return CUDA_SUCCESS;
}

CUresult cpu_side_leave(Errand *errand) {
    const Piece *piece = errand->subject;
    if (!userfault_set_trap(piece->span))
        return CUDA_ERROR_OUT_OF_MEMORY;
    residency_set(piece->span, errand->move.to);
    FOR_EACH_GRANULE (at, piece->span) {
        residency_granule(at)->swept = false;
        residency_granule(at)->loans = 0;
    }
    CUresult error = link_copy(piece->span.start, extent_alias(piece->extent, piece->span).start,
                               span_size(piece->span));
    if (error)
        cpu_side_turn_back(errand);
    return error;
}

CUresult cpu_side_finish(Errand *errand) {
    (void)errand;
    return link_finish();
}

CUresult cpu_side_return(Errand *errand) {
    const Piece *piece = errand->subject;
    size_t size = span_size(piece->span);
    if (!loans_recall(piece->span))
        return CUDA_ERROR_NOT_READY;
    /* Filling the CPU's page table takes as long as the download, so the two overlap. */
    CUresult error =
        link_copy(extent_alias(piece->extent, piece->span).start, piece->span.start, size);
    CUresult not_landed = error ? error : landing_receive(size, piece->host);
    error = link_finish();
    if (not_landed)
        return not_landed;
    CUresult not_shown = landing_take_off(size, error ? 0 : piece->span.start);
    if (error || not_shown)
        return error ? error : not_shown;
    arrive(piece);
    return CUDA_SUCCESS;
}

CUresult cpu_side_forget(Errand *errand) {
    loans_cancel(errand->move.span);
    residency_set(errand->move.span, CU_DEVICE_CPU);
    return CUDA_SUCCESS;
}
