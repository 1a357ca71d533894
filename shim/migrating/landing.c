#include "shim/migrating/landing.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block.h"

/* A landing is a hole for a moment, so it lies where the kernel places nothing unasked: above the
 * driver's own addresses and AddressSanitizer's, and below those that ThreadSanitizer refuses. */
#define ZONE_START ((uintptr_t)384 << 30)
#define ZONE_BYTES ((uintptr_t)64 << 30)

/* The driver takes more than it keeps, in order to align it. */
#define SPACING (2 * LARGEST_PIECE)

static uintptr_t pagers, allocators; /* 0 while there is none */
static Lock allocators_lock = LOCK_OF(LANDING);

static CUresult reserve(uintptr_t *landing) {
    static _Atomic uintptr_t count;
    if (*landing)
        return CUDA_SUCCESS;
    uintptr_t start = 0;
    uintptr_t wanted = ZONE_START + count++ * SPACING % ZONE_BYTES;
    CUresult error = PERSIST(cu.address_reserve(&start, LARGEST_PIECE, GRANULE, wanted, 0));
    *landing = error ? 0 : start;
    return error;
}

CUresult landing_open(void) {
    return reserve(&pagers);
}

/* After a failure the driver may still have a handle there, and would refuse every other. */
static CUresult give_up_if(CUresult error, uintptr_t *landing) {
    if (error) {
        cu.address_free(*landing, LARGEST_PIECE);
        *landing = 0;
    }
    return error;
}

static CUresult receive(uintptr_t *landing, size_t bytes, Handle handle) {
    CUresult error = reserve(landing);
    Span span = {*landing, *landing + bytes};
    if (error || (error = give_up_if(handles_map_for_cpu(span, handle), landing)))
        return error;
    /* A child would share it; and unmapping is faster where the kernel keeps no record of use. */
    next.madvise((void *)span.start, bytes, MADV_DONTFORK);
    next.madvise((void *)span.start, bytes, MADV_RANDOM);
    return CUDA_SUCCESS;
}

static CUresult take_off(uintptr_t *landing, size_t bytes, uintptr_t to) {
    void *from = (void *)*landing;
    bool moved = to && mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
    /* If something has asked for the hole by its address, the driver must never map over it. */
    if (!moved || mmap(from, bytes, PROT_NONE, ADDRESSES_ONLY | MAP_FIXED_NOREPLACE, -1, 0) == from)
        give_up_if(handles_unmap(span_of(from, bytes)), landing);
    else
        *landing = 0;
    return moved || !to ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult show(uintptr_t *landing, Span span, Handle handle) {
    CUresult error = receive(landing, span_size(span), handle);
    return error ? error : take_off(landing, span_size(span), span.start);
}

CUresult landing_receive(size_t bytes, Handle handle) {
    return receive(&pagers, bytes, handle);
}

CUresult landing_take_off(size_t bytes, uintptr_t to) {
    return take_off(&pagers, bytes, to);
}

CUresult landing_show(Span span, Handle handle) {
    return show(&pagers, span, handle);
}

CUresult landing_show_new(Span span, Handle handle) {
    lock_take(&allocators_lock);
    CUresult error = show(&allocators, span, handle);
    lock_release(&allocators_lock);
    return error;
}

static bool is_marked(Span span) {
    uintptr_t word = 0;
    return maps_read(&word, span.start, sizeof word) && word == span.start;
}

static CUresult show_marked(Span span, Handle handle) {
    lock_take(&allocators_lock);
    CUresult error = receive(&allocators, GRANULE, handle);
    if (!error) {
        *(uintptr_t *)allocators = span.start;
        error = take_off(&allocators, GRANULE, span.start);
    }
    lock_release(&allocators_lock);
    return error;
}

static CUresult try_mappings(Span span, Handle handle, bool *intact) {
    CUresult error = show_marked(span, handle);
    if (error || (error = handles_map(span, handle)))
        return error;
    *intact = is_marked(span);
    error = handles_unmap(span);
    *intact &= is_marked(span);
    return error;
}

bool landing_check(ErrorText *why_not) {
    uintptr_t start = 0;
    Handle handle = 0;
    bool intact = false;
    CUresult error = handles_reserve(&start, GRANULE);
    if (!error) {
        Span span = {start, start + GRANULE};
        if (!(error = handles_create(&handle, GRANULE, CU_DEVICE_CPU)))
            error = try_mappings(span, handle, &intact);
        handles_hide(span);
        handles_release(&handle);
        PERSIST(cu.address_free(start, GRANULE));
    }
    if (error)
        return log_blame(why_not,
                         "the driver cannot map host memory for the GPUs (%s); one that "
                         "can, such as 580, would allow it",
                         driver_error_name(error));
    return intact || log_blame(why_not, "this driver does not leave the CPU's mappings alone; one "
                                        "that does, such as 580, would allow it");
}
