/* Users' text in JSON. */
#pragma once

#include "shim/base/common.h"

typedef struct {
    char text[1024];
} JsonString;

/* With its quotes. Bytes that are not UTF-8 become U+FFFD; overlong text is cut short. */
JsonString json_string(const char *text);
