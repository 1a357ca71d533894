#include "shim/launch/launch.h"

#include "shim/base/log.h"
#include "shim/base/units.h"
#include "shim/blocks/block_map.h"
#include "shim/blocks/contents.h"
#include "shim/driver/capture.h"
#include "shim/driver/contexts.h"
#include "shim/driver/submission.h"
#include "shim/heap/heap.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/small_heap.h"
#include "shim/hostmem/table.h"
#include "shim/kinds/choice.h"
#include "shim/migrating/loans.h"
#include "shim/observe/profile.h"
#include "shim/observe/trace.h"
#include "shim/process/objects.h"

#include <stdio.h>

#define KNOWN_BITS 4

static const char *_Atomic last_name;
static atomic_uint last_generation;

void launch_begin(Launch *launch, CUstream stream, const void *caller) {
    /* One by one: clearing the whole took a sixth of what the shim adds to a launch. */
    launch->placement.destination = (Destination){stream};
    launch->placement.user = (uintptr_t)contexts_note(stream);
    launch->placement.has_copy = NULL;
    launch->placement.last_name = 0;
    launch->name = "(graph)";
    launch->caller = caller;
    launch->began = trace_enabled() ? clock_now() : 0;
    launch->kernel = NULL;
    contents_lose_track();
    heap_register_early_blocks();
}

void launch_submit(Launch *launch) {
    launch->uses_ranges = reach_begin_launch(launch->placement.destination.stream);
    submission_begin();
    loans_before_work();
}

CUresult launch_submitted(const Launch *launch, CUresult result) {
    submission_end();
    if (launch->uses_ranges)
        ranges_end_use();
    return result;
}

CUresult launch_end(Launch *launch, CUresult result) {
    if (UNLIKELY(profile_enabled))
        profile.launches++;
    if (trace_enabled())
        trace_span("launch", launch->name, launch->began, 0);
    return result;
}

static void find_device_member(void *found, uintptr_t word, bool certain) {
    *(bool *)found |= !certain && !block_map_find(word) && reach_of(word) == IN_DEVICE_MEMORY;
}

/* Programs that make their own copies keep both pointers in one struct. */
static bool is_host_twin(const Launch *launch, const Allocation *allocation) {
    bool beside_device_memory = false;
    if (kind_is(chosen.kind, DEMAND_PAGED) && !(allocation->marks & MARK_PLACED) && launch->kernel)
        launch_scan(launch->kernel, launch->arguments, find_device_member, &beside_device_memory);
    return beside_device_memory || placement_doubts(allocation);
}

static void name_in_block(Launch *launch, uintptr_t word, bool certain) {
    Allocation allocation;
    if (table_find_registration((Span){word, word + 1}, &(Registration){0})) {
        kernel_use_note(&kernels_may_await_host);
        return;
    }
    if (!allocation_find(word, &allocation))
        return;
    kernel_use_note(&kernels_use_host);
    reach_note_need(NEED_CERTAIN);
    if (kind_is(chosen.kind, MOVES) && (certain || !is_host_twin(launch, &allocation)))
        placement_use(&launch->placement, &allocation);
}

/* Returns false for device memory. An argument that has been dealt with is remembered. */
static bool name_ordinary(const Launch *launch, uintptr_t word, bool certain) {
    static _Thread_local struct {
        uintptr_t word;
        size_t changes;
    } known[1 << KNOWN_BITS];
    __auto_type slot = &known[hash_word(word, KNOWN_BITS)];
    size_t changes = ranges_losses + table_additions;
    if (slot->word == word && slot->changes == changes)
        return true;
    Reachability where = reach_of(word);
    if (where == IN_PINNED_MEMORY)
        kernel_use_note(&kernels_may_await_host);
    if (where < IN_REACHED_MEMORY)
        return where != IN_DEVICE_MEMORY;
    /* clang widens each scalar to a word, and leaves old bytes in the rest of it. */
    bool by_runtime = objects_role(launch->caller) == CODE_OFFLOAD;
    WordRole role = certain && !by_runtime ? WORD_ARGUMENT : WORD_IN_STRUCT;
    if ((reach_word(word, where, role) || session.gpus.can.pageable) && !by_runtime)
        kernel_use_note(&kernels_use_host);
    if (where == IN_REACHED_MEMORY && role == WORD_ARGUMENT) {
        slot->word = word;
        slot->changes = changes;
    }
    return true;
}

void launch_word(Launch *launch, uintptr_t word, bool certain) {
    /* Frameworks pass large structs whose padding holds old pointers. */
    if (!certain && !session.start_rule.uses_gpu)
        return;
    Block *block = block_map_find(word);
    if (block) {
        if (kind_is(block->kind, GPU_VISIBLE))
            name_in_block(launch, word, certain);
        return;
    }
    if (!name_ordinary(launch, word, certain))
        return;
    /* Only now, since reading a page makes it look used. */
    placement_follow(&launch->placement, (Span){word, word});
}

/* Inlined, so that a launch pays for no indirect call. */
__attribute__((always_inline)) static inline void scan(const Kernel *kernel, Arguments arguments,
                                                       void (*visit)(void *, uintptr_t, bool),
                                                       void *data) {
    AddressSpace space = address_space();
    for (size_t i = 0; i < kernel->count; i++) {
        size_t size = kernel->parameters[i].size;
        const char *value = kernels_argument(&arguments, &kernel->parameters[i]);
        for (size_t offset = 0; value && offset + sizeof(void *) <= size;
             offset += sizeof(void *)) {
            uintptr_t word = 0;
            memcpy(&word, value + offset, sizeof word);
            if (address_plausible(&space, word))
                visit(data, word, size == sizeof(void *));
        }
    }
}

void launch_scan(const Kernel *kernel, Arguments arguments,
                 void (*visit)(void *data, uintptr_t word, bool certain), void *data) {
    scan(kernel, arguments, visit, data);
}

static void visit_word(void *launch, uintptr_t word, bool certain) {
    launch_word(launch, word, certain);
}

void launch_kernel(Launch *launch, CUfunction function, void **parameters, void **extra) {
    const Kernel *kernel = function ? kernels_find(function) : NULL;
    if (!kernel) {
        launch->name = "(unknown)";
        kernel_use_note(&kernels_use_host);
        kernel_use_note(&kernels_may_await_host);
        return;
    }
    launch->name = kernel->name;
    if (RELAXED_LOAD(&last_name) != kernel->name ||
        RELAXED_LOAD(&last_generation) != kernel->generation) {
        RELAXED_STORE(&last_name, kernel->name);
        RELAXED_STORE(&last_generation, kernel->generation);
    }
    launch->kernel = kernel;
    launch->arguments = kernels_arguments(parameters, extra);
    scan(kernel, launch->arguments, visit_word, launch);
}

void launch_prepare_address(uintptr_t address, const void *caller) {
    Launch launch;
    if (!block_map_find(address) || capture_any())
        return;
    launch_begin(&launch, CU_STREAM_LEGACY, caller);
    launch_word(&launch, address, true);
}

static void likely_cause(char *text, size_t size) {
    if (fallback_tallies[FALLBACK_PIN_LIMIT].count)
        snprintf(text, size, "an allocation past the page-locking limit: raise UMSHIM_PIN_LIMIT");
    else if (fallback_tallies[FALLBACK_EXCLUDED].count || fallback_tallies[FALLBACK_MAX_SIZE].count)
        snprintf(text, size,
                 "an allocation that was left out: unset UMSHIM_EXCLUDE and UMSHIM_MAX_SIZE");
    else if (option(OPTION_REACH) == REACH_OFF)
        snprintf(text, size, "small, static or stack data: unset UMSHIM_REACH");
    else if (reach_need < NEED_CERTAIN)
        snprintf(text, size,
                 "a pointer to host memory that the shim has not seen: try UMSHIM_REACH=all");
    else if (option(OPTION_THRESHOLD) && !small_heap_is_glibcs())
        snprintf(text, size, "another allocator's block below %s: try UMSHIM_THRESHOLD=0",
                 units_format(option(OPTION_THRESHOLD)).text);
    else
        snprintf(text, size,
                 "memory from mmap or dlopen, a thread's own data, or the kernel's own bug: "
                 "try compute-sanitizer");
}

void launch_explain_fault(void) {
    char cause[160];
    likely_cause(cause, sizeof cause);
    const char *name = last_generation == kernels_generation ? last_name : NULL;
    LOG_ONCE(LOG_WARN,
             "a kernel used an illegal address (the last one launched was %s); "
             "the likely cause is %s",
             name ? name : "not identified", cause);
}
