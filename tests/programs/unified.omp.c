/* Usage: unified [supported]; a program that requires unified shared memory, if its compiler can.
 */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __GNUC__ >= 13 || defined(__clang__)
#pragma omp requires unified_shared_memory
#define SUPPORTED 1
#else
#define SUPPORTED 0
#endif

#define COUNT 300000

typedef struct {
    int *large, *small, *in_static_data, *on_stack, *from_runtime;
} Places;

static int in_static_data[2000];

int main(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "supported"))
        return !SUPPORTED;
    int on_stack = 0;
    int mapped = 0;
    Places *places = malloc(sizeof *places);
    *places = (Places){calloc(COUNT, sizeof(int)), calloc(1, sizeof(int)), in_static_data + 1999,
                       &on_stack, omp_target_alloc(sizeof(int), omp_get_default_device())};
    *places->from_runtime = 0;
#pragma omp target data map(to : mapped)
    for (int round = 0; round < 2; round++) {
        mapped += 10;
#pragma omp target map(to : mapped) device(omp_get_default_device())
        {
            places->large[COUNT - 1] += mapped;
            *places->small += 1;
            *places->in_static_data += 1;
            *places->on_stack += 1;
            *places->from_runtime += 1;
        }
    }
    int total = places->large[COUNT - 1] + *places->small + in_static_data[1999] + on_stack +
                *places->from_runtime;
    omp_target_free(places->from_runtime, omp_get_default_device());
    free(places->large);
    free(places->small);
    free(places);
    puts(total == 38 ? "right" : "wrong");
    return total != 38;
}
