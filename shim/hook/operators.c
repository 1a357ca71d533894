/* Every form of new and delete is hooked, since jemalloc's and tcmalloc's bypass malloc and free.
 * Where the program has replaced any, all are passed on: the forms call one another. */
#include "shim/hook/allocate.h"
#include "shim/hook/hook.h"
#include "shim/hook/process.h"

/* Every operator takes at most three words, so one type can pass any of them on. */
typedef void *Operator(uintptr_t first, uintptr_t second, uintptr_t third);

/* On failure the real operator tries again, runs the new-handler, and throws. */
NOINLINE static void *new_slowly(size_t size, uintptr_t second, uintptr_t third, Hook *hook,
                                 bool aligned, const void *caller) {
    process_init();
    void *pointer = NULL;
    size_t alignment = aligned ? second : 0;
    if (process_operators_standard && !(alignment & (alignment - 1))) {
        if (size >= process_small_below)
            pointer = allocate_large(size, alignment, false, caller);
        if (!pointer)
            pointer = aligned ? next.memalign(alignment, size) : next.malloc(size);
    }
    return pointer ? pointer : ((Operator *)hook_original(hook, caller))(size, second, third);
}

NOINLINE static void delete_slowly(void *pointer, uintptr_t second, uintptr_t third, Hook *hook,
                                   const void *caller) {
    process_init();
    if (process_operators_standard)
        free(pointer);
    else
        ((Operator *)hook_original(hook, caller))((uintptr_t)pointer, second, third);
}

#define NEW(name, aligned)                                                                         \
    DECLARE_HOOK(void *, name, (size_t size, uintptr_t second, uintptr_t third), false);           \
    void *name(size_t size, uintptr_t second, uintptr_t third) {                                   \
        void *pointer = !(aligned) && LIKELY(size < RELAXED_LOAD(&process_new_small_below))        \
                            ? next.malloc(size)                                                    \
                            : NULL;                                                                \
        return LIKELY(pointer) ? pointer                                                           \
                               : new_slowly(size, second, third, &name##_hook, aligned, CALLER()); \
    }

#define DELETE(name)                                                                               \
    DECLARE_HOOK(void, name, (void *pointer, uintptr_t second, uintptr_t third), false);           \
    void name(void *pointer, uintptr_t second, uintptr_t third) {                                  \
        if (LIKELY(process_operators_standard && !allocate_owner(pointer)))                        \
            next.free(pointer);                                                                    \
        else                                                                                       \
            delete_slowly(pointer, second, third, &name##_hook, CALLER());                         \
    }

NEW(_Znwm, false)
NEW(_Znam, false)
NEW(_ZnwmRKSt9nothrow_t, false)
NEW(_ZnamRKSt9nothrow_t, false)
NEW(_ZnwmSt11align_val_t, true)
NEW(_ZnamSt11align_val_t, true)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, true)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, true)

DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
