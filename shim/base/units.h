/* Sizes as people type and read them. */
#pragma once

#include "shim/base/common.h"

/* Takes 65536, 64K, 64k, 64KB, "64 KiB" and 1.5G. Every unit is a power of 1024. */
bool units_parse(const char *text, size_t *bytes);

typedef struct {
    char text[16];
} SizeText;

/* "64 KiB", "1.5 GiB". The locale plays no part. */
SizeText units_format(size_t bytes);
