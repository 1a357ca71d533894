#include "shim/base/units.h"

#include <stdio.h>
#include <strings.h>

static const char prefixes[] = "KMGTP";
static const size_t largest = (size_t)1 << 60;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Returns 0 for an unknown unit. */
static size_t parse_unit(const char *text) {
    if (!*text || !strcasecmp(text, "b"))
        return 1;
    for (unsigned i = 0; prefixes[i]; i++) {
        const char *rest = text + 1;
        if ((*text & ~0x20) == prefixes[i] &&
            (!*rest || !strcasecmp(rest, "b") || !strcasecmp(rest, "ib") || !strcasecmp(rest, "i")))
            return KIB << (10 * i);
    }
    return 0;
}

bool units_parse(const char *text, size_t *bytes) {
    /* strtod would follow the program's locale, and take "inf", "-1" and "0x10". */
    size_t digits = 0;
    size_t divisor = 1;
    bool in_fraction = false;
    bool any_digit = false;
    for (; is_digit(*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (digits > largest || divisor > largest)
            return false;
        digits = digits * 10 + (size_t)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
        any_digit = true;
    }
    size_t unit = parse_unit(text + strspn(text, " \t"));
    /* A fraction of a byte is a forgotten unit, and 65.536 may mean 65536. */
    if (!any_digit || !unit || (in_fraction && unit == 1))
        return false;
    __uint128_t value = (__uint128_t)digits * unit / divisor;
    *bytes = (size_t)value;
    return value <= largest;
}

SizeText units_format(size_t bytes) {
    SizeText result;
    unsigned power = 0;
    while (power < sizeof prefixes - 1 && bytes >> (10 * power) >= KIB)
        power++;
    unsigned tenths = (unsigned)(((__uint128_t)bytes * 20 >> (10 * power)) + 1) / 2;
    unsigned short whole = (unsigned short)(tenths / 10);
    if (power == 0)
        snprintf(result.text, sizeof result.text, "%u B", whole);
    else if (tenths % 10)
        snprintf(result.text, sizeof result.text, "%u.%u %ciB", whole, tenths % 10,
                 prefixes[power - 1]);
    else
        snprintf(result.text, sizeof result.text, "%u %ciB", whole, prefixes[power - 1]);
    return result;
}
