/* The functions behind umshim.h. */
#include "shim/base/log.h"
#include "shim/driver/call.h"
#include "shim/heap/heap.h"
#include "shim/heap/pool.h"
#include "shim/hook/process.h"
#include "shim/placement/requests.h"

#define UMSHIM_FUNCTION(result, name, parameters, arguments, absent) EXPORT result name parameters;
#include "shim/api/umshim.h"

#define KIND(id, name, api_value, ...)                                                             \
    _Static_assert(UMSHIM_KIND_##id == (api_value), "umshim.h and kinds.def differ on " name);
#include "cuda/kinds.def"
#include "cuda/memory.h"
#include "shim/blocks/residency.h"
#include "shim/driver/fence.h"
#undef KIND

int umshim_active(void) {
    process_init();
    return process_active;
}

int umshim_kind(const void *pointer) {
    Allocation allocation;
    bool live =
        allocation_find((uintptr_t)pointer, &allocation) && !(allocation.marks & MARK_QUARANTINED);
    return live ? kind_infos[allocation.block->kind].api_value : UMSHIM_KIND_NONE;
}

int umshim_set(const char *name, const char *value) {
    if (!umshim_active())
        return UMSHIM_ABSENT;
    if (!name || !value)
        return UMSHIM_INVALID;
    ErrorText complaint;
    Option which = options_find(name, strlen(name), &complaint);
    if (which != OPTION_COUNT && !option_infos[which].tunable)
        return UMSHIM_FIXED;
    if (which == OPTION_COUNT || !options_set(which, value, &complaint)) {
        log_line(LOG_WARN, "umshim_set: %s", complaint.text);
        return UMSHIM_INVALID;
    }
    process_apply_settings();
    if (which == OPTION_RETAIN)
        pool_overdue = !pool_trim(budget_retain());
    return UMSHIM_OK;
}

/* Leaves `*allocation` zeroed unless there is anything to do. */
static int check_hint(Span span, int device, Allocation *allocation) {
    Allocation found;
    *allocation = (Allocation){0};
    if (!umshim_active())
        return UMSHIM_ABSENT;
    if (!span_size(span) || !allocation_find(span.start, &found))
        return UMSHIM_OK;
    if (span.end < span.start || !span_contains(allocation_span(&found), span) ||
        device < UMSHIM_HOST || (session_running() && device >= session.gpus.count))
        return UMSHIM_INVALID;
    if (kind_is(found.block->kind, MOVES))
        *allocation = found;
    return UMSHIM_OK;
}

int umshim_prefetch(const void *pointer, size_t bytes, int device, void *stream) {
    Allocation allocation;
    int status = check_hint(span_of(pointer, bytes), device, &allocation);
    if (!allocation.block)
        return status;
    if (kind_is(allocation.block->kind, DEMAND_PAGED))
        allocation_mark(&allocation, MARK_STEERED);
    Destination destination = {stream ? stream : CU_STREAM_LEGACY, device, true};
    return requests_move(&destination, &allocation, span_of(pointer, bytes), device) ? UMSHIM_FAILED
                                                                                     : UMSHIM_OK;
}

int umshim_advise(const void *pointer, size_t bytes, int advice, int device) {
    if (umshim_active() && (advice < UMSHIM_SET_READ_MOSTLY || advice > UMSHIM_UNSET_ACCESSED_BY))
        return UMSHIM_INVALID;
    Allocation allocation;
    int status = check_hint(span_of(pointer, bytes), device, &allocation);
    if (!allocation.block || !requests_advise(span_of(pointer, bytes), advice, device))
        return status;
    DriverCall call;
    bool failed =
        driver_enter(&call, session_context()) || memory_advise(pointer, bytes, advice, device);
    driver_leave(&call);
    return failed ? UMSHIM_FAILED : UMSHIM_OK;
}

int umshim_trim(size_t keep) {
    if (!umshim_active())
        return UMSHIM_ABSENT;
    return pool_trim(keep) || (!guard_depth && fence_wait() && pool_trim(keep)) ? UMSHIM_OK
                                                                                : UMSHIM_FAILED;
}

/* `suffix` is "bytes" for the sum, or a kind. */
static int64_t by_kind(const size_t values[MEMORY_KINDS], const char *suffix) {
    size_t sum = 0;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++) {
        if (!strcmp(suffix, kind_infos[kind].name))
            return (int64_t)values[kind];
        sum += values[kind];
    }
    return strcmp(suffix, "bytes") ? -1 : (int64_t)sum;
}

int64_t umshim_counter(const char *name) {
    if (!umshim_active() || !name)
        return -1;
    for (Counter which = 0; which < COUNTER_COUNT; which++)
        if (!strcmp(name, counter_names[which]))
            return (int64_t)counters[which];
    if (!strcmp(name, "idle_bytes"))
        return (int64_t)pool_idle_bytes();
    if (!strcmp(name, "gpu_bytes"))
        return (int64_t)residency_bytes_on_gpus();
    size_t values[MEMORY_KINDS];
    if (starts_with(name, "live_"))
        heap_live_bytes(values);
    else if (starts_with(name, "held_"))
        for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
            values[kind] = source_held(kind);
    else
        return -1;
    return by_kind(values, strchr(name, '_') + 1);
}
