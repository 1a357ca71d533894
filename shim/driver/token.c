#include "shim/driver/token.h"

#include "cuda/driver.h"
#include "shim/base/lock.h"
#include "shim/base/maps.h"

#include <sys/mman.h>
#include <unistd.h>

CUresult token_register(void **token, unsigned flags) {
    size_t page = (size_t)getpagesize();
    if (!(*token = maps_create(page, 0)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult error = cu.host_register(*token, page, flags);
    if (error)
        token_discard(*token);
    return error;
}

CUresult token_unregister(void *token) {
    ASSERT_MAY_WAIT();
    CUresult error = cu.host_unregister(token);
    if (!error)
        token_discard(token);
    return error;
}

void token_discard(void *token) {
    munmap(token, (size_t)getpagesize());
}
