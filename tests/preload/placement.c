/* Where the policy puts arrays, and how many bytes that moves. Both kinds that move take these. */
#include "tests/harness/whereabouts.h"

/* Moves take time on the stand-in too, since the policy also goes by the clock. */
#define TIMED "moving native STANDIN_LINK_MICROSECONDS=2000"

static void run_kernels_on(unsigned *words, size_t bytes, int launches) {
    for (int i = 0; i < launches; i++)
        run_kernel_on(words, bytes);
}

static void add_one_on_host(unsigned *words, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i]++;
}

CASE(an_array_goes_at_its_first_launch_and_stays, "moving native entries") {
    static const size_t sizes[] = {70 * MIB, 3 * MIB, 100 * KIB};
    gpu_start(0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t before = bytes_moved();
        unsigned *words = counting_on_gpu(sizes[i], 1);
        size_t sent = bytes_moved();
        CHECK(sent - before >= sizes[i] / 2 && sent - before <= sizes[i] + 4 * MIB);
        run_kernels_on(words, sizes[i], 5);
        CHECK_EQUAL(bytes_moved(), sent);
        CHECK_EQUAL(bytes_missed(), 0);
        CHECK(counts_from(words, sizes[i], 6));
    }
}

CASE(what_no_kernel_names_stays_home, "moving native") {
    gpu_start(0);
    unsigned *other = counting(40 * MIB, 0);
    counting_on_gpu(40 * MIB, 0);
    CHECK_AT_HOME(other, 40 * MIB);
}

CASE(nothing_is_sent_with_prefetch_never, "moving native UMSHIM_PREFETCH=never") {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&words, &words, &words}));
    CHECK_AT_HOME(words, 40 * MIB);
    check_kernel_reaches(words, 40 * MIB);
    CHECK_EQUAL(umshim_counter("prefetches"), 0);
}

CASE(arrays_go_though_the_program_never_waits, "moving native") {
    gpu_start(0);
    CUstream stream = gpu_stream();
    unsigned *arrays[] = {counting(8 * MIB, 0), counting(8 * MIB, 0), counting(8 * MIB, 0)};
    for (size_t i = 0; i < 3 * COUNT_OF(arrays); i++)
        gpu_add_one(arrays[i % COUNT_OF(arrays)], 2 * MIB, stream);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        CHECK_ON_GPU(arrays[i], 8 * MIB);
    CHECK_EQUAL(bytes_missed(), 0);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        CHECK(counts_from(arrays[i], 8 * MIB, 3));
}

static Matrix make_matrix(unsigned row_count, size_t row_bytes, size_t table_bytes) {
    Matrix matrix = {calloc(table_bytes, 1), row_count, (unsigned)(row_bytes / sizeof(unsigned))};
    for (unsigned row = 0; row < row_count; row++)
        matrix.rows[row] = counting(row_bytes, row);
    return matrix;
}

static void check_rows_follow(const Matrix *matrix) {
    Matrix copy = *matrix;
    size_t row_bytes = copy.width * sizeof(unsigned);
    unsigned **rows =
        memcpy(malloc(copy.row_count * sizeof *rows), copy.rows, copy.row_count * sizeof *rows);
    size_t missed = bytes_missed();
    for (int launch = 0; launch < 3; launch++) {
        OK(gpu_launch(gpu_kernel("add_one_to_rows"), copy.width, NULL, (void *[]){&matrix}));
        OK(api.cuCtxSynchronize());
    }
    for (unsigned row = 0; row < copy.row_count; row++)
        CHECK_ON_GPU(rows[row], row_bytes);
    CHECK(bytes_missed() - missed < 256 * KIB);
    for (unsigned row = 0; row < copy.row_count; row++)
        CHECK(counts_from(rows[row], row_bytes, row + 3));
    free(rows);
}

CASE(stored_pointers_are_followed, "moving native UMSHIM_LOG=error") {
    static Matrix in_static_data;
    gpu_start(0);
    Matrix on_stack = make_matrix(3, 5 * MIB, 64 * KIB);
    check_rows_follow(&on_stack);
    in_static_data = make_matrix(200, 128 * KIB, 64 * KIB);
    check_rows_follow(&in_static_data);

    Matrix *large = (Matrix *)counting(64 * KIB, 0);
    *large = make_matrix(2, 40 * MIB, 2 * MIB);
    check_rows_follow(large);
}

CASE(and_through_small_blocks, "moving native UMSHIM_LOG=error") {
    gpu_start(0);
    Matrix *small = malloc(sizeof *small);
    *small = make_matrix(20, 2 * MIB, 20 * sizeof(void *));
    void *none = NULL; /* Only arguments are reached, so the table has to be one once. */
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&small, &none, &none}));
    CHECK_ON_GPU(small->rows[19], 2 * MIB);
    OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&small->rows, &none, &none}));
    check_rows_follow(small);
}

CASE(a_row_that_is_replaced_follows_too, "moving native UMSHIM_LOG=error") {
    gpu_start(0);
    Matrix matrix = make_matrix(1, 4 * MIB, 64 * KIB);
    check_rows_follow(&matrix);
    unsigned *old = matrix.rows[0];
    matrix.rows[0] = counting(4 * MIB, 0);
    free(old);
    check_rows_follow(&matrix);
}

static void take_turns(unsigned *words, size_t bytes, int turns) {
    for (int turn = 0; turn < turns; turn++) {
        run_kernel_on(words, bytes);
        add_one_on_host(words, bytes);
    }
}

static void check_turns_stay_home(size_t bytes, int turns) {
    unsigned *words = counting(bytes, 0);
    size_t before = bytes_moved();
    take_turns(words, bytes, turns);
    CHECK(counts_from(words, bytes, 2 * (unsigned)turns));
    CHECK(umshim_counter("holds") > 0);
    CHECK(bytes_moved() - before <= 4 * (2 * bytes + 4 * MIB));
}

CASE(what_the_cpu_keeps_taking_back_stays_home, TIMED) {
    gpu_start(0);
    check_turns_stay_home(36 * MIB, 50);
}

CASE(a_small_array_too, TIMED) {
    gpu_start(0);
    check_turns_stay_home(256 * KIB, 500);
}

CASE(it_goes_again_once_the_cpu_leaves_it_alone, TIMED) {
    gpu_start(0);
    unsigned *words = counting(36 * MIB, 0);
    take_turns(words, 36 * MIB, 5);
    CHECK(bytes_on_gpu(words, 36 * MIB) < MIB);
    run_kernels_on(words, 36 * MIB, 150);
    CHECK(bytes_on_gpu(words, 36 * MIB) > 31 * MIB);
    CHECK(counts_from(words, 36 * MIB, 160));
}

CASE(the_programs_prefetch_overrules_a_hold, TIMED) {
    gpu_start(0);
    unsigned *words = counting(36 * MIB, 0);
    take_turns(words, 36 * MIB, 5);
    CHECK(bytes_on_gpu(words, 36 * MIB) < MIB);
    for (int turn = 0; turn < 4; turn++) {
        CHECK_EQUAL(umshim_prefetch(words, 36 * MIB, 0, NULL), UMSHIM_OK);
        run_kernel_on(words, 36 * MIB);
        CHECK_ON_GPU(words, 36 * MIB);
        add_one_on_host(words, 36 * MIB);
    }
    CHECK(counts_from(words, 36 * MIB, 18));
}

CASE(so_does_its_preference_while_that_lasts, "migrating") {
    gpu_start(0);
    unsigned *words = counting(36 * MIB, 0);
    CHECK_EQUAL(umshim_advise(words, 36 * MIB, UMSHIM_SET_PREFERRED_LOCATION, 0), UMSHIM_OK);
    take_turns(words, 36 * MIB, 5);
    run_kernel_on(words, 36 * MIB);
    CHECK_ON_GPU(words, 36 * MIB);
    CHECK_EQUAL(umshim_counter("holds"), 0);
    CHECK_EQUAL(umshim_advise(words, 36 * MIB, UMSHIM_UNSET_PREFERRED_LOCATION, 0), UMSHIM_OK);
    take_turns(words, 36 * MIB, 5);
    CHECK(umshim_counter("holds") > 0);
    CHECK(counts_from(words, 36 * MIB, 21));
}

CASE(output_now_and_then_does_not_keep_it_home, TIMED) {
    gpu_start(0);
    unsigned *words = counting(36 * MIB, 0);
    for (unsigned round = 1; round <= 5; round++) {
        run_kernels_on(words, 36 * MIB, 40);
        CHECK_ON_GPU(words, 36 * MIB);
        CHECK(counts_from(words, 36 * MIB, 40 * round));
    }
    CHECK_EQUAL(umshim_counter("holds"), 0);
}

CASE(moves_go_on_where_kernels_are_far_slower_at_home,
     "standin moving native STANDIN_REMOTE_MICROSECONDS=50000") {
    gpu_start(0);
    unsigned *words = counting(4 * MIB, 0);
    take_turns(words, 4 * MIB, 40);
    CHECK(counts_from(words, 4 * MIB, 80));
    CHECK(STANDIN(count)("remote bytes") <= 6 * (4 * MIB));
}

CASE(a_loop_that_allocates_is_learnt_too, TIMED) {
    gpu_start(0);
    for (int turn = 0; turn < 50; turn++) {
        unsigned *words = counting(30 * MIB, 0);
        take_turns(words, 30 * MIB, 1);
        CHECK(counts_from(words, 30 * MIB, 2));
        free(words);
    }
    CHECK(bytes_moved() <= 5 * (64 * MIB));
}

static void check_halos_do_not_thrash(size_t bytes, size_t halo) {
    unsigned *words = counting(bytes, 0);
    unsigned *last = words + (bytes - halo) / sizeof *words;
    size_t settled = 0;
    for (int step = 0; step < 16; step++) {
        settled = step == 6 ? bytes_moved() : settled;
        run_kernel_on(words, bytes);
        add_one_on_host(words, halo);
        add_one_on_host(last, halo);
    }
    CHECK(bytes_moved() - settled <= 4 * halo);
    CHECK(bytes_on_gpu(words, bytes) >= bytes - 2 * (halo + 2 * MIB));
    CHECK(counts_from(words, halo, 32));
    CHECK(counts_from(words + halo / sizeof *words, bytes - 2 * halo,
                      16 + (unsigned)(halo / sizeof *words)));
    CHECK(counts_from(last, halo, 32 + (unsigned)(last - words)));
    free(words);
}

CASE(halos_stay_home_and_the_rest_stays_on_the_gpu, TIMED) {
    gpu_start(0);
    check_halos_do_not_thrash(100 * MIB, 32 * KIB);
}

CASE(so_do_whole_planes, TIMED) {
    gpu_start(0);
    check_halos_do_not_thrash(300 * MIB, 3 * MIB);
}

static void check_working_set_does_not_thrash(size_t room) {
    unsigned *arrays[] = {counting(40 * MIB, 0), counting(40 * MIB, 0), counting(40 * MIB, 0),
                          counting(30 * MIB, 0)};
    size_t at_first = 0;
    for (int round = 0; round < 60; round++) {
        for (size_t i = 0; i < COUNT_OF(arrays); i++)
            OK(gpu_launch(gpu_kernel("ignore"), 1, NULL,
                          (void *[]){&arrays[i], &arrays[i], &arrays[i]}));
        at_first = round ? at_first : bytes_moved();
    }
    /* A block's spare granule may be cut from its piece for room, which sends the piece again. */
    CHECK(at_first <= room + 48 * MIB);
    CHECK_EQUAL(bytes_moved(), at_first);
    size_t resident = 0;
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        resident += bytes_on_gpu(arrays[i], (i < 3 ? 40 : 30) * MIB);
    CHECK(resident >= 80 * MIB && resident <= room);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        check_kernel_reaches(arrays[i], 30 * MIB);
}

CASE(a_working_set_past_the_limit_keeps_what_it_has, "moving native UMSHIM_LIMIT=100M") {
    gpu_start(0);
    check_working_set_does_not_thrash(100 * MIB);
}

CASE(and_one_past_what_the_gpu_has_free, "standin moving native STANDIN_GPU_MIB=400") {
    gpu_start(0);
    free(counting(40 * MIB, 0));
    gpu_allocate(290 * MIB);
    check_working_set_does_not_thrash(110 * MIB);
}

static void name_often(unsigned *words, int launches) {
    for (int i = 0; i < launches; i++) {
        OK(gpu_launch(gpu_kernel("ignore"), 1, NULL, (void *[]){&words, &words, &words}));
        OK(api.cuCtxSynchronize());
    }
}

CASE(rows_that_take_long_to_follow_keep_their_room, "migrating UMSHIM_LIMIT=80M") {
    gpu_start(0);
    Matrix matrix = make_matrix(800, 64 * KIB, 64 * KIB);
    unsigned *rival = counting(60 * MIB, 0);
    for (int round = 0; round < 100; round++) {
        name_often((unsigned *)matrix.rows, 1);
        name_often(rival, 1);
    }
    CHECK(umshim_counter("shortages") > 0);
    CHECK_EQUAL(umshim_counter("evicted_bytes"), 0);
    CHECK_ON_GPU(matrix.rows[799], 64 * KIB);
}

CASE(what_is_no_longer_used_makes_way, "moving native") {
    gpu_start(0);
    unsigned *arrays[] = {counting(60 * MIB, 0), counting(60 * MIB, 1), counting(58 * MIB, 2)};
    CHECK_EQUAL(umshim_set("limit", "70M"), UMSHIM_OK);
    name_often(arrays[0], 1);
    name_often(arrays[1], 40);
    CHECK_ON_GPU(arrays[1], 60 * MIB);
    CHECK(umshim_counter("gpu_bytes") <= (int64_t)(70 * MIB) && umshim_counter("evicted_bytes"));
    free(arrays[1]);
    name_often(arrays[2], 1);
    CHECK_ON_GPU(arrays[2], 58 * MIB);
    CHECK(counts_from(arrays[0], 60 * MIB, 0) && counts_from(arrays[2], 58 * MIB, 2));
}

CASE(the_programs_own_allocation_comes_first, "standin moving native STANDIN_GPU_MIB=200") {
    gpu_start(0);
    unsigned *words = counting_on_gpu(150 * MIB, 3);
    size_t available = 0;
    size_t total = 0;
    OK(api.cuMemGetInfo(&available, &total));
    CHECK(available == total || expected_kind() == UMSHIM_KIND_MANAGED);
    gpu_allocate(total);
    CHECK_AT_HOME(words, 150 * MIB);
    CHECK(counts_from(words, 150 * MIB, 3));
}

CASE(what_the_program_has_registered_or_advised_is_not_sent, "moving native") {
    gpu_start(0);
    unsigned *registered = counting(40 * MIB, 0);
    unsigned *advised = counting(40 * MIB, 0);
    OK(api.cuMemHostRegister(registered, 40 * MIB, 0));
    OK(api.cuMemAdvise(advised, 40 * MIB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    name_often(registered, 3);
    name_often(advised, 3);
    CHECK_AT_HOME(registered, 40 * MIB);
    CHECK_AT_HOME(advised, 40 * MIB);
}

CASE(the_programs_prefetch_moves_it, "moving native entries UMSHIM_PREFETCH=never") {
    gpu_start(0);
    unsigned *words = counting(40 * MIB, 0);
    OK(api.cuMemPrefetchAsync(words, 40 * MIB, 0, NULL));
    CHECK_ON_GPU(words, 40 * MIB);
    OK(api.cuMemPrefetchAsync(words, 40 * MIB, CU_DEVICE_CPU, NULL));
    OK(api.cuCtxSynchronize());
    CHECK(counts_from(words, 40 * MIB, 0));
    CHECK_AT_HOME(words, 40 * MIB);
    CHECK_EQUAL(umshim_prefetch(words, 40 * MIB, 0, NULL), UMSHIM_OK);
    CHECK_ON_GPU(words, 40 * MIB);
}

CASE(an_array_follows_the_gpu_that_uses_it, "standin moving native STANDIN_DEVICES=2") {
    CUcontext contexts[2];
    for (CUdevice device = 0; device < 2; device++) {
        gpu_start(device);
        contexts[device] = gpu_context;
    }
    unsigned *words = counting(40 * MIB, 0);
    for (size_t turn = 1; turn <= 60; turn++) {
        OK(api.cuCtxSetCurrent(contexts[turn % 2]));
        name_often(words, 1);
    }
    CHECK_EQUAL(STANDIN(bytes_on)(words, 40 * MIB, 1), 40 * MIB);
    CHECK(bytes_moved() <= 44 * MIB);
    run_kernel_on(words, 40 * MIB);
    name_often(words, 200);
    CHECK_ON_GPU(words, 40 * MIB);
    CHECK(counts_from(words, 40 * MIB, 1));
}
