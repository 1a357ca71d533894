#include "shim/offload/unified.h"

#include "shim/blocks/block_map.h"
#include "shim/driver/session.h"
#include "shim/hostmem/kernel_use.h"
#include "shim/hostmem/ranges.h"
#include "shim/hostmem/reach.h"
#include "shim/hostmem/small_heap.h"
#include "shim/observe/counters.h"

const Runtime *_Atomic unified_runtime;

void unified_begin(const Runtime *runtime) {
    unified_runtime = runtime;
    small_heap_take_all();
    kernel_use_note(&kernels_use_host);
    reach_note_need(NEED_EVERYTHING);
}

const char *unified_obstacle(void) {
    static const Fallback causes[] = {FALLBACK_PIN_LIMIT, FALLBACK_MAX_SIZE, FALLBACK_EXCLUDED,
                                      FALLBACK_DRIVER_ERROR};
    if (!session_running() || !reach_is_possible())
        return "kernels cannot be given ordinary memory here";
    if (session.gpus.can.pageable)
        return NULL;
    reach_catch_up(CU_STREAM_LEGACY);
    bool fell_back = ranges_ever_failed;
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        fell_back |= fallback_tallies[causes[i]].count > 0;
    return fell_back ? "some of its memory could not be locked, or was left out" : NULL;
}

bool unified_reaches(uintptr_t address) {
    if (!address || block_map_find(address) || session.gpus.can.pageable)
        return true;
    Reachability where = reach_of(address);
    return where < IN_REACHED_MEMORY || reach_word(address, where, WORD_POINTER);
}
