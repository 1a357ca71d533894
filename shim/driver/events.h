/* The events of events.def. Defining a listener enters it in a table, which the linker gathers. */
#pragma once

#include "cuda/abi.h"
#include "shim/base/spans.h"

typedef enum {
#define EVENT(name, parameters) EVENT_##name,
#include "shim/driver/events.def"
#undef EVENT
} Event;

typedef struct {
    Event event;
    union {
#define EVENT(name, parameters) void(*name) parameters;
#include "shim/driver/events.def"
#undef EVENT
    };
} Listener;

extern HIDDEN const Listener __start_umshim_events[], __stop_umshim_events[];

/* The block after the macro is the listener's body. */
#define ON_EVENT(name, parameters)                                                                 \
    static void on_##name parameters;                                                              \
    __attribute__((section("umshim_events"), used,                                                 \
                   aligned(8))) static const Listener name##_listener = {EVENT_##name,             \
                                                                         .name = on_##name};       \
    static void on_##name parameters

/* Calls the listeners, in no particular order. */
#define EMIT(name, ...)                                                                            \
    for (const Listener *each = __start_umshim_events; each < __stop_umshim_events; each++)        \
    each->event == EVENT_##name ? each->name(__VA_ARGS__) : (void)0
