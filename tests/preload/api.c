/* umshim.h. */
#include "tests/harness/cases.h"

CASE(a_program_that_uses_it_runs_without_the_shim, "once bare UMSHIM_MEMORY=off") {
    void *block = malloc(MIB);
    CHECK(!umshim_active());
    CHECK_NORMAL(block);
    CHECK_EQUAL(umshim_set("threshold", "1M"), UMSHIM_ABSENT);
    CHECK_EQUAL(umshim_prefetch(block, MIB, 0, NULL), UMSHIM_ABSENT);
    CHECK_EQUAL(umshim_advise(block, MIB, UMSHIM_SET_READ_MOSTLY, 0), UMSHIM_ABSENT);
    CHECK_EQUAL(umshim_trim(0), UMSHIM_ABSENT);
    CHECK_EQUAL(umshim_counter("live_bytes"), -1);
    free(block);
}

CASE_SAYING(settings_change_while_it_runs, "nocuda",
            "umshim_set: UMSHIM_THRESHOLD: \"lots\" is not a size") {
    CHECK_EQUAL(umshim_set("UMSHIM_THRESHOLD", "1 KiB"), UMSHIM_OK);
    unsigned *block = counting(KIB, 3);
    CHECK_EQUAL(umshim_set("threshold", "lots"), UMSHIM_INVALID);
    CHECK_EQUAL(umshim_set("memory", "pinned"), UMSHIM_FIXED);
    CHECK_EQUAL(umshim_set("threshold", ""), UMSHIM_OK);
    block = realloc(block, 2 * KIB);
    CHECK_NORMAL(block);
    CHECK(counts_from(block, KIB, 3) && umshim_counter("idle_bytes") > 0);
    CHECK_EQUAL(umshim_set("retain", "0"), UMSHIM_OK);
    CHECK_EQUAL(umshim_counter("held_bytes"), 0);
    free(block);
}

CASE(counters_follow_the_heap, "nocuda") {
    static const char *const names[] = {"",
                                        "live_unregistered",
                                        "live_registered",
                                        "live_pinned",
                                        "live_managed",
                                        "live_migrating"};
    unsigned *block = counting(3 * MIB, 0);
    CHECK_EQUAL(umshim_counter("live_bytes"), 3 * MIB);
    CHECK_EQUAL(umshim_counter(names[expected_kind()]), 3 * MIB);
    CHECK_EQUAL(umshim_counter("pool_misses"), 1);
    CHECK_EQUAL(umshim_counter("live_wire"), -1);
    free(block);
    CHECK_EQUAL(umshim_counter("idle_bytes"), umshim_counter("held_bytes"));
}

CASE(hints_reach_only_memory_that_moves, "") {
    gpu_start(0);
    char *block = (char *)counting(MIB, 0);
    bool managed = expected_kind() == UMSHIM_KIND_MANAGED;
    size_t piece = expected_kind() == UMSHIM_KIND_MIGRATING ? 2 * MIB : 0; /* for the kernel */
    CHECK_EQUAL(umshim_prefetch(block + 4096, 8192, UMSHIM_HOST, NULL), UMSHIM_OK);
    CHECK_EQUAL(umshim_advise(block, MIB, UMSHIM_SET_READ_MOSTLY, 0), UMSHIM_OK);
    CHECK_EQUAL(umshim_prefetch(block, MIB + 1, 0, NULL), UMSHIM_INVALID);
    CHECK_EQUAL(umshim_prefetch(block, MIB, 99, NULL), UMSHIM_INVALID);
    CHECK_EQUAL(umshim_advise(block, MIB, 99, 0), UMSHIM_INVALID);
    check_kernel_reaches(block, MIB);
    CHECK_EQUAL(umshim_counter("prefetched_bytes"), managed ? 8192 : piece);
    CHECK(!STANDIN(count) || STANDIN(count)("advice") == managed);
    free(block);
}
