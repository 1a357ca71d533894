#include "shim/observe/json.h"

#include <stdio.h>

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static size_t sequence_length(const unsigned char *text) {
    if (*text < 0x80)
        return 1;
    if (*text < 0xc2 || *text > 0xf4)
        return 0;
    size_t length = *text < 0xe0 ? 2 : 3 + (*text >= 0xf0);
    uint32_t point = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = point >= 0xd800 && point < 0xe000;
    return point >= lowest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

JsonString json_string(const char *text) {
    JsonString result = {"\""};
    char *out = result.text + 1;
    const char *last_start = result.text + sizeof result.text - sizeof "\\ufffd\"";
    for (const unsigned char *in = (const unsigned char *)text; *in && out <= last_start;) {
        size_t length = sequence_length(in);
        if (!length || *in < ' ') {
            out += snprintf(out, sizeof "\\ufffd", "\\u%04x", length ? *in : 0xfffdU);
        } else {
            if (*in == '"' || *in == '\\')
                *out++ = '\\';
            out = mempcpy(out, in, length);
        }
        in += size_max(length, 1);
    }
    memcpy(out, "\"", 2);
    return result;
}
