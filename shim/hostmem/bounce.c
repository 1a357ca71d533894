#include "shim/hostmem/bounce.h"

#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/driver/capture.h"
#include "shim/driver/fence.h"
#include "shim/hostmem/kernel_use.h"

#include <sys/mman.h>

#define ALWAYS_BOUNCED (64 * KIB)
#define MOST_BOUNCED (4 * MIB) /* From here the driver waits too. */

/* Mappings of their own, since the heap may be registered. */
static void *_Atomic spare[8];

static bool is_needed(size_t bytes, CUstream stream, bool kernels_may_write) {
    if (bytes >= MOST_BOUNCED || capture_holds(stream))
        return false;
    if (!kernels_may_write)
        return bytes <= ALWAYS_BOUNCED || !fence_stream_idle(stream);
    if (kernel_use_wait_for(stream))
        return false;
    LOG_ONCE(LOG_WARN, "an async upload read its source without waiting for a long kernel; if "
                       "that kernel writes the source, wait for it first");
    return true;
}

void *bounce_take(size_t bytes, CUstream stream, bool kernels_may_write) {
    if (!is_needed(bytes, stream, kernels_may_write))
        return NULL;
    void *buffer = NULL;
    for (size_t i = 0; !buffer && i < COUNT_OF(spare); i++)
        buffer = atomic_exchange(&spare[i], NULL);
    return buffer ? buffer : maps_create(MOST_BOUNCED, 0);
}

void bounce_return(void *buffer) {
    for (size_t i = 0; buffer && i < COUNT_OF(spare); i++)
        buffer = atomic_exchange(&spare[i], buffer);
    if (buffer)
        munmap(buffer, MOST_BOUNCED);
}
