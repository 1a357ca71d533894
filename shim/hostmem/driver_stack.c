#include "shim/hostmem/driver_stack.h"

#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/stack_ranges.h"
#include "shim/hostmem/table.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

/* As a thread has, since the driver may compile a kernel here. */
#define SPARE_BYTES (8 * MIB)
#define MOST_WORDS 11

/* The frame of driver_stack_call may begin just inside the registered part. */
#define ROOM_FOR_THE_SWITCH (2 * KIB)
#define ROOM_FOR_THE_DRIVER (256 * KIB)

typedef uintptr_t Word;

typedef struct {
    CUresult (*function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
    Word words[MOST_WORDS];
} Call;

HIDDEN CUresult stack_switch(const Call *call, CUresult (*run)(const Call *call), char *top);

_Thread_local bool driver_stack_has_coroutines;

static _Thread_local char *spare;
static pthread_key_t thread_key;

static void end_thread(void *stack) {
    spare = NULL;
    next.munmap(stack, SPARE_BYTES);
}

static void make_thread_key(void) {
    pthread_key_create(&thread_key, end_thread);
}

static char *make_spare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *stack = next.mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    next.mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    pthread_once(&once, make_thread_key);
    pthread_setspecific(thread_key, stack);
    return stack;
}

/* Not inlined, so that its frame lies where the driver's would. */
__attribute__((noinline)) char *driver_stack_top(void) {
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    uintptr_t floor = stack_ranges_floor_of(frame);
    /* A garbage collector that interrupts the call scans from there to the end of this stack. */
    if (floor && !driver_stack_has_coroutines &&
        floor > address_own_stack().start + ROOM_FOR_THE_DRIVER)
        return (char *)floor - ROOM_FOR_THE_SWITCH;
    if (!floor && !block_map_find(frame) && !table_touches((Span){frame, frame + 1}))
        return NULL;
    if (!spare)
        spare = make_spare();
    return spare ? spare + SPARE_BYTES : NULL;
}

static CUresult run(const Call *call) {
    const Word *w = call->words;
    return call->function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]);
}

__attribute__((noinline)) CUresult driver_stack_call(char *top, void (*function)(void), ...) {
    Call call;
    call.function = (__typeof__(call.function))function;
    va_list words;
    va_start(words, function);
#pragma GCC unroll 16
    for (size_t i = 0; i < MOST_WORDS; i++)
        call.words[i] = va_arg(words, Word);
    va_end(words);
    return stack_switch(&call, run, top);
}
