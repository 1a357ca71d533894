/* The driver calls that are made before CUDA runs. */
#include "shim/base/guard.h"
#include "shim/base/log.h"
#include "shim/heap/heap.h"
#include "shim/hook/driver_hook.h"
#include "shim/hook/process.h"
#include "shim/process/objects.h"

DECLARE_HOOK(CUresult, cuInit, (unsigned flags), true);
CUresult cuInit(unsigned flags) {
    __typeof__(cuInit) *original = hook_driver_original(&cuInit_hook);
    if (!original)
        return CUDA_ERROR_NOT_INITIALIZED;
    bool by_program = process_active && !guard_depth;
    Guard guard = guard_enter();
    CUresult result = original(flags);
    guard_leave(guard);
    if (by_program) {
        session_follow(result, choice_make);
        heap_reserve();
    }
    return result;
}

/* Whether `name` is one of the hooked ones, less its version and stream suffix. */
static bool is_hooked(const char *name) {
    size_t length = strlen(name);
    FOR_EACH_HOOK (hook)
        if (length && !strncmp(hook->name, name, length) &&
            (!hook->name[length] || hook->name[length] == '_'))
            return true;
    return false;
}

static CUresult substitute(CUresult result, const char *name, void **function, int version) {
    if (result || !process_active || !*function)
        return result;
    *function = hook_substitute(*function);
    if (option(OPTION_LOG) >= LOG_INFO && !objects_is_shim(*function) && is_hooked(name))
        log_line(LOG_INFO, "version %d of %s is not one that the shim hooks", version, name);
    return result;
}

DECLARE_HOOK(CUresult, cuGetProcAddress,
             (const char *name, void **function, int version, uint64_t flags), true);
CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    __typeof__(cuGetProcAddress) *original = hook_driver_original(&cuGetProcAddress_hook);
    return original ? substitute(original(name, function, version, flags), name, function, version)
                    : CUDA_ERROR_NOT_INITIALIZED;
}

DECLARE_HOOK(CUresult, cuGetProcAddress_v2,
             (const char *name, void **function, int version, uint64_t flags, int *status), true);
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    __typeof__(cuGetProcAddress_v2) *original = hook_driver_original(&cuGetProcAddress_v2_hook);
    return original ? substitute(original(name, function, version, flags, status), name, function,
                                 version)
                    : CUDA_ERROR_NOT_INITIALIZED;
}
