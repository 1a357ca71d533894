/* Manual deep copies, with every mix of small and large parts. The host must never find a device
 * address in its own structs. */
#include "tests/offload/offload.h"

#include <openacc.h>

#define USED 3

static const int mixes[][USED] = {
    {LARGE, LARGE, LARGE}, {SMALL, SMALL, SMALL}, {LARGE, SMALL, LARGE}, {SMALL, LARGE, SMALL}};
static double *host_values[USED];

static void check_host_pointers(const Part *parts) {
    for (int i = 0; i < USED; i++)
        CHECK(parts[i].values == host_values[i]);
}

static void add_one(Part *parts, int count) {
#pragma acc parallel loop gang present(parts [0:count])
    for (int i = 0; i < USED; i++)
#pragma acc loop vector
        for (int j = 0; j < parts[i].count; j++)
            parts[i].values[j] += 1;
    check_host_pointers(parts);
}

/* Runs `scheme` on a small and a large table of each mix. It must add 2 to every value. */
static void for_every_mix(void (*scheme)(Part *parts, int count)) {
    for (size_t mix = 0; mix < 2 * COUNT_OF(mixes); mix++) {
        int count = mix % 2 ? PART_COUNT : USED;
        Part *parts = mix % 2 ? large_table() : calloc(USED, sizeof *parts);
        for (int i = 0; i < USED; i++)
            parts[i] = (Part){mixes[mix / 2][i], host_values[i] = ramp(mixes[mix / 2][i])};
        scheme(parts, count);
        check_host_pointers(parts);
        CHECK(!acc_is_present(parts, sizeof *parts));
        for (int i = 0; i < USED; i++) {
            check_ramp(parts[i].values, parts[i].count, 2);
            CHECK(!acc_is_present(parts[i].values, 8));
            free(parts[i].values);
        }
        free(parts);
    }
}

static void top_down(Part *parts, int count) {
#pragma acc enter data copyin(parts [0:count])
    for (int i = 0; i < USED; i++) {
#pragma acc enter data copyin(parts[i].values [0:parts[i].count])
    }
    add_one(parts, count);
    for (int i = 0; i < USED; i++) {
#pragma acc update self(parts[i].values [0:parts[i].count])
        check_ramp(parts[i].values, parts[i].count, 1);
#pragma acc update device(parts[i].values [0:parts[i].count])
    }
    add_one(parts, count);
    for (int i = 0; i < USED; i++) {
#pragma acc exit data copyout(parts[i].values [0:parts[i].count])
    }
#pragma acc exit data copyout(parts [0:count])
}

CASE(struct_first_then_parts, "policies bare") {
    for_every_mix(top_down);
}

/* The parts' device copies are ahead of the host's by the time they are attached. */
static void bottom_up(Part *parts, int count) {
    for (int i = 0; i < USED; i++) {
        double *values = parts[i].values;
        int length = parts[i].count;
        acc_copyin(values, (size_t)length * sizeof *values);
#pragma acc parallel loop present(values [0:length])
        for (int j = 0; j < length; j++)
            values[j] += 1;
    }
    if (!acc_is_present(parts, (size_t)count * sizeof *parts))
        acc_copyin(parts, (size_t)count * sizeof *parts);
    for (int i = 0; i < USED; i++)
        acc_attach((void **)&parts[i].values);
    add_one(parts, count);
    for (int i = 0; i < USED; i++) {
        acc_detach((void **)&parts[i].values);
        acc_copyout(parts[i].values, (size_t)parts[i].count * sizeof(double));
    }
    acc_copyout(parts, (size_t)count * sizeof *parts);
}

CASE(parts_first_then_attach, "policies bare") {
    for_every_mix(bottom_up);
}

/* GCC 12 crashes on a member's section in a data region, so the attach is written out. */
static void with_parts_attached(Part *parts, int count, int index) {
    if (index == USED) {
        add_one(parts, count);
        add_one(parts, count);
        return;
    }
    double **holder = &parts[index].values;
    double *values = *holder;
#pragma acc data copy(values [0:parts[index].count])
#pragma acc data attach(parts[index].values)
    with_parts_attached(parts, count, index + 1);
    CHECK(*holder == values);
}

static void in_regions(Part *parts, int count) {
#pragma acc data copy(parts [0:count])
    with_parts_attached(parts, count, 0);
}

CASE(nested_data_regions, "policies bare") {
    for_every_mix(in_regions);
}

/* The struct's device copy is made empty, so only the attach gives it its pointers. */
static void created_empty(Part *parts, int count) {
#pragma acc enter data create(parts [0:count])
    for (int i = 0; i < USED; i++) {
#pragma acc update device(parts[i].count)
#pragma acc enter data copyin(parts[i].values [0:parts[i].count])
    }
    add_one(parts, count);
    add_one(parts, count);
    for (int i = 0; i < USED; i++) {
        acc_detach_finalize((void **)&parts[i].values);
        acc_copyout_finalize(parts[i].values, (size_t)parts[i].count * sizeof(double));
    }
    /* From GCC 13 on, mapping a member counts as a reference to its struct. */
#pragma acc exit data delete (parts [0:count])finalize
}

CASE(struct_created_without_a_copy, "policies bare") {
    for_every_mix(created_empty);
}

static void by_hand(Part *parts, int count) {
    Part *device = acc_copyin(parts, (size_t)count * sizeof *parts);
    for (int i = 0; i < USED; i++) {
        void *values = acc_copyin(parts[i].values, (size_t)parts[i].count * sizeof(double));
        acc_memcpy_to_device(&device[i].values, &values, sizeof values);
    }
    add_one(parts, count);
#pragma acc parallel loop gang deviceptr(device)
    for (int i = 0; i < USED; i++)
#pragma acc loop vector
        for (int j = 0; j < device[i].count; j++)
            device[i].values[j] += 1;
    for (int i = 0; i < USED; i++)
        acc_copyout(parts[i].values, (size_t)parts[i].count * sizeof(double));
    acc_delete(parts, (size_t)count * sizeof *parts);
}

CASE(device_addresses_written_by_hand, "policies bare") {
    for_every_mix(by_hand);
}

static void member_by_member(Part *parts, int count) {
    (void)count;
    for (Part *part = parts; part < parts + USED; part++) {
#pragma acc enter data copyin(part->count, part->values)
#pragma acc enter data copyin(part->values [0:part->count])
        int length = part->count;
#pragma acc parallel loop present(part->count, part->values)
        for (int j = 0; j < length; j++)
            part->values[j] += j < part->count ? 2 : 0;
#pragma acc exit data copyout(part->values [0:part->count])
#pragma acc exit data delete (part->count, part->values)
    }
}

CASE(members_mapped_on_their_own, "policies bare") {
    for_every_mix(member_by_member);
}

typedef struct {
    Part *parts;
    char padding[100000];
} Domain;

static void two_levels(Part *parts, int count) {
    Domain *domain = calloc(1, sizeof *domain);
    CHECK_OWNED(domain);
    domain->parts = parts;
#pragma acc data copy(domain [0:1])
#pragma acc data copy(parts [0:count])
#pragma acc data attach(domain->parts)
    {
        for (int i = 0; i < USED; i++) {
#pragma acc enter data copyin(parts[i].values [0:parts[i].count])
        }
#pragma acc parallel loop gang present(domain [0:1])
        for (int i = 0; i < USED; i++)
#pragma acc loop vector
            for (int j = 0; j < domain->parts[i].count; j++)
                domain->parts[i].values[j] += 2;
        CHECK(domain->parts == parts);
        for (int i = 0; i < USED; i++) {
#pragma acc exit data copyout(parts[i].values [0:parts[i].count])
        }
    }
    CHECK(domain->parts == parts && !acc_is_present(domain, 8));
    free(domain);
}

CASE(two_levels_of_structs, "policies bare") {
    for_every_mix(two_levels);
}

CASE(a_deep_copy_copies_nothing_when_shared, "policies") {
    Part *parts = large_table();
    for (int i = 0; i < USED; i++)
        parts[i] = (Part){LARGE, host_values[i] = ramp(LARGE)};
    top_down(parts, PART_COUNT);
    check_copies();
}
