#include "shim/base/image.h"
#include "shim/base/spans.h"
#include "tests/harness/random.h"
#include "tests/unit/suites.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ADDRESSES 500

START_TEST(spans_agree_with_a_plain_array) {
    SpanSet set = {0};
    Span *owner[ADDRESSES + 20] = {0};
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        Span span = {random_next(&random) % ADDRESSES};
        span.end = span.start + 1 + random_next(&random) % 20;
        uintptr_t at = span.start;
        FOR_EACH_SPAN (Span, each, &set, span) {
            while (!owner[at])
                at++;
            if (each != owner[at] || at >= span.end)
                ck_abort_msg("out of order at step %d", step);
            for (at = each->start; at < each->end; at++)
                owner[at] = NULL;
            spans_remove(&set, each);
        }
        Span *added = spans_add(&set, span, sizeof span);
        for (at = span.start; at < span.end; at++) {
            if (owner[at])
                ck_abort_msg("missed one at step %d", step);
            owner[at] = added;
        }
    }
    spans_remove_overlapping(&set, ALL_ADDRESSES);
    ck_assert_ptr_null(set.root);
}
END_TEST

START_TEST(an_image_tells_its_imports_and_libraries) {
    Image image;
    ck_assert(image_open(&image, "/proc/self/exe") && image_has_interpreter(&image));
    ck_assert_str_eq(image_imports(&image, (const char *[]){"no_such_call", "memfd_create", NULL}),
                     "memfd_create");
    ck_assert(image_mentions(&image, "no_such_call") && image_needed(&image, 0) &&
              !image_needed(&image, 99));
    image_close(&image);
}
END_TEST

START_TEST(a_damaged_image_is_safe_to_read) {
    Image whole;
    ck_assert(image_open(&whole, "/bin/true"));
    int file = memfd_create("image", 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    uint64_t random = 1;
    size_t opened = 0;
    for (int round = 0; round < 2000; round++) {
        ck_assert(pwrite(file, whole.bytes, whole.size, 0) > 0);
        for (int i = 0; i < 20; i++) {
            uint64_t junk = random_next(&random) >> random_next(&random) % 64;
            size_t at =
                i ? whole.size - 8 - random_next(&random) % 2000 : 16 + random_next(&random) % 48;
            ck_assert(pwrite(file, &junk, 1 + junk % 8, (off_t)at) > 0);
        }
        Image image;
        if (image_open(&image, path)) {
            image_has_interpreter(&image);
            image_mentions(&image, "x");
            image_imports(&image, (const char *[]){"fork", NULL});
            image_needed(&image, 0);
            image_function_at(&image, 0x2000);
            image_close(&image);
            opened++;
        }
    }
    ck_assert_uint_eq(opened, 2000);
}
END_TEST

Suite *structures_suite(void) {
    return suite_of("structures", (const TTest *[]){spans_agree_with_a_plain_array,
                                                    an_image_tells_its_imports_and_libraries,
                                                    a_damaged_image_is_safe_to_read, NULL});
}
