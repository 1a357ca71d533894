/* Finds the function that a caller would have been bound to without the shim. That differs between
 * libraries that were opened locally, and changes when one is unloaded. */
#pragma once

#include "shim/base/common.h"

typedef struct Binding Binding;

/* For one name. Start with it zeroed. */
typedef Binding *_Atomic Bindings;

/* Null if the code at `caller` has no such function in its scope. */
void *bindings_find(const char *name, const void *caller);

/* The same, remembered. After a tail call `caller` is not the code that named the function, so
 * failing its scope this takes any library's. */
void *bindings_resolve(Bindings *bindings, const char *name, const void *caller);

/* dlclose, with whatever was remembered forgotten. */
int bindings_close(void *library);
