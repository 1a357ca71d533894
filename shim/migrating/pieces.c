#include "shim/migrating/pieces.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/blocks/allocation.h"
#include "shim/blocks/residency.h"
#include "shim/migrating/cpu_side.h"

/* Kernels would find nothing at the address, or stale data. */
static void insist(CUresult error, Span span) {
    if (error)
        log_fatal("cannot map the data at %#zx for the GPU: %s", span.start,
                  driver_error_name(error));
}

static void post(Piece *piece, CUresult (*run)(Errand *errand), CUdevice to) {
    piece->errand = (Errand){run, piece, {.to = to}};
    piece->in_transit = true;
    worker_post(&pager, &piece->errand);
}

static CUresult await(Piece *piece) {
    piece->in_transit = false;
    return errand_wait(&piece->errand);
}

static void map_host(Piece *piece) {
    insist(handles_unmap(piece->span), piece->span);
    insist(handles_map(piece->span, piece->host), piece->span);
    handles_release(&piece->device);
}

static CUresult map_device(Piece *piece, CUdevice device) {
    CUresult error = handles_create(&piece->device, span_size(piece->span), device);
    if (!error && !(error = handles_unmap(piece->span)) &&
        (error = handles_map(piece->span, piece->device)))
        insist(handles_map(piece->span, piece->host), piece->span);
    if (error)
        handles_release(&piece->device);
    return error;
}

static bool may_go(const Piece *piece, const Move *move, size_t room) {
    return !piece->device && span_size(piece->span) <= room &&
           !allocation_any_marked(piece->span,
                                  MARKS_THAT_PIN | (move->by_program ? 0 : MARK_STEERED));
}

bool pieces_can_send(Extent *extent, const Move *move) {
    FOR_EACH_PIECE (piece, extent, move->span)
        if (may_go(piece, move, move->room))
            return true;
    return false;
}

CUresult pieces_send(Extent *extent, Move *move) {
    CUresult error = CUDA_SUCCESS;
    size_t room = move->room;
    FOR_EACH_PIECE (piece, extent, move->span)
        if (!error && may_go(piece, move, room) && !(error = map_device(piece, move->to))) {
            room -= span_size(piece->span);
            post(piece, cpu_side_leave, move->to);
        }
    CUresult unfinished = worker_call(&pager, cpu_side_finish, NULL, NULL);
    FOR_EACH_PIECE (piece, extent, move->span) {
        if (!piece->in_transit)
            continue;
        CUresult failure = await(piece);
        if (!failure && (failure = unfinished))
            worker_call(&pager, cpu_side_turn_back, piece, NULL);
        if (failure)
            map_host(piece);
        else
            move->moved += span_size(piece->span);
        error = error ? error : failure;
    }
    return error;
}

/* Sends a piece that is at home, as several. Their host handles hold nothing until they return. */
static CUresult send_as(Piece *whole, Piece *parts, size_t count, CUdevice device) {
    CUresult error = handles_unmap(whole->span);
    if (error)
        return error;
    for (size_t i = 0; i < count; i++)
        insist(handles_map(parts[i].span, parts[i].device), whole->span);
    error = worker_call(&pager, cpu_side_leave, whole, &(Move){.to = device});
    if (!error && (error = worker_call(&pager, cpu_side_finish, NULL, NULL)))
        worker_call(&pager, cpu_side_turn_back, whole, NULL);
    if (error) {
        for (size_t i = 0; i < count; i++)
            insist(handles_unmap(parts[i].span), whole->span);
        insist(handles_map(whole->span, whole->host), whole->span);
        return error;
    }
    insist(handles_unmap(extent_alias(whole->extent, whole->span)), whole->span);
    handles_release(&whole->host);
    for (size_t i = 0; i < count; i++) {
        insist(handles_map(extent_alias(whole->extent, parts[i].span), parts[i].host), whole->span);
        whole[(parts[i].span.start - parts[0].span.start) / GRANULE] = parts[i];
    }
    return CUDA_SUCCESS;
}

/* The driver maps only whole handles, so a piece that is to be in two places needs new ones. */
static void split_and_send(Piece *whole, Span middle, CUdevice device) {
    uintptr_t cuts[] = {whole->span.start, middle.start, middle.end, whole->span.end};
    Piece parts[COUNT_OF(cuts) - 1];
    size_t count = 0;
    CUresult error = CUDA_SUCCESS;
    for (size_t i = 0; !error && i < COUNT_OF(parts); i++) {
        if (cuts[i] == cuts[i + 1])
            continue;
        Piece *part = &parts[count++];
        *part = (Piece){{cuts[i], cuts[i + 1]}, whole->extent};
        if (!(error = handles_create(&part->host, span_size(part->span), CU_DEVICE_CPU)))
            error = handles_create(&part->device, span_size(part->span), device);
    }
    if (!error && !send_as(whole, parts, count, device))
        return;
    for (size_t i = 0; i < count; i++) {
        handles_release(&parts[i].host);
        handles_release(&parts[i].device);
    }
}

static void cut_out(Piece *piece, Span span) {
    if (!piece || !piece->device || span_contains(span, piece->span))
        return;
    CUdevice device = residency_of(piece->span.start);
    if (worker_call(&pager, cpu_side_return, piece, NULL))
        return;
    map_host(piece);
    if (!allocation_any_marked(piece->span, MARKS_THAT_PIN))
        split_and_send(piece, span_common(span, piece->span), device);
}

CUresult pieces_bring_home(Extent *extent, Move *move) {
    CUresult error = CUDA_SUCCESS;
    if (move->exact) {
        cut_out(extent_piece(extent, move->span.start), residency_granules(move->span));
        cut_out(extent_piece(extent, move->span.end - 1), residency_granules(move->span));
    }
    FOR_EACH_PIECE (piece, extent, move->span)
        if (piece->device)
            post(piece, cpu_side_return, CU_DEVICE_CPU);
    /* The driver maps one thing at a time, and the CPU is waiting, so the GPU's side comes last. */
    worker_call(&pager, cpu_side_finish, NULL, NULL);
    FOR_EACH_PIECE (piece, extent, move->span) {
        if (!piece->in_transit)
            continue;
        CUresult failure = await(piece);
        if (!failure) {
            map_host(piece);
            move->moved += span_size(piece->span);
        }
        error = error ? error : failure;
    }
    return error;
}
