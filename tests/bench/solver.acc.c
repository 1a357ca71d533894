/* An iterative solver on a sparse matrix, whose arrays the kernels find through its struct. It has
 * no reductions, which GCC makes so slow that they would hide where the data is. */
#include "tests/bench/bench.h"

#define NEIGHBOURS 7

typedef struct {
    int rows;
    int *starts, *columns;
    double *values;
} Sparse;

typedef struct {
    int count;
    double *values;
} Vector;

static void *allocate(size_t count, size_t size) {
    void *block = calloc(count, size);
    bench_check_owned(block);
    return block;
}

/* A cube's Laplacian, with a heavier diagonal. */
static Sparse make_matrix(int side) {
    int rows = side * side * side;
    int offsets[NEIGHBOURS] = {-side * side, -side, -1, 0, 1, side, side * side};
    Sparse matrix = {rows, allocate((size_t)rows + 1, sizeof(int)),
                     allocate((size_t)rows * NEIGHBOURS, sizeof(int)),
                     allocate((size_t)rows * NEIGHBOURS, sizeof(double))};
    int entries = 0;
    for (int row = 0; row < rows; matrix.starts[++row] = entries)
        for (int i = 0; i < NEIGHBOURS; i++)
            if (row + offsets[i] >= 0 && row + offsets[i] < rows) {
                matrix.columns[entries] = row + offsets[i];
                matrix.values[entries++] = offsets[i] ? -1 : 6.1;
            }
    return matrix;
}

/* With no clause, each region copies this struct, host pointers and all. */
static struct {
    Sparse matrix;
    Vector x, b, p;
} all;

/* Richardson's method, with momentum. */
static void find_direction(void) {
#pragma acc parallel loop gang worker vector num_workers(8)
    for (int row = 0; row < all.matrix.rows; row++) {
        double residual = all.b.values[row];
#pragma acc loop seq
        for (int i = all.matrix.starts[row]; i < all.matrix.starts[row + 1]; i++)
            residual -= all.matrix.values[i] * all.x.values[all.matrix.columns[i]];
        all.p.values[row] = residual + 0.8 * all.p.values[row];
    }
}

static void advance(void) {
#pragma acc parallel loop gang worker vector num_workers(8)
    for (int i = 0; i < all.x.count; i++)
        all.x.values[i] += 0.2 * all.p.values[i];
}

static void map_by_hand(int rows) {
    int entries = all.matrix.starts[rows];
#pragma acc enter data copyin(all)
#pragma acc enter data copyin(all.matrix.starts [0:rows + 1], all.matrix.columns [0:entries])
#pragma acc enter data copyin(all.matrix.values [0:entries], all.x.values [0:rows])
#pragma acc enter data copyin(all.b.values [0:rows], all.p.values [0:rows])
    (void)entries;
}

/* Arguments: the cube's side, iterations, and 1 for data regions by hand. Milliseconds from before
 * the data goes to the GPU until the CPU has read the answer. */
static double solve(void) {
    all.matrix = make_matrix((int)bench_argument(0));
    int rows = all.matrix.rows;
    Vector *vectors[] = {&all.x, &all.b, &all.p};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = (Vector){rows, allocate((size_t)rows, sizeof(double))};
    for (int i = 0; i < rows; i++)
        all.b.values[i] = 1;
    int started = 0;
#pragma acc parallel copy(started)
    started = 1; /* The runtime compiles the kernels now. */

    uint64_t began = clock_now();
    if (bench_argument(2))
        map_by_hand(rows);
    for (size_t iteration = 0; iteration < bench_argument(1); iteration++) {
        find_direction();
        advance();
    }
#pragma acc update self(all.x.values [0:rows]) if (bench_argument(2))
    double sum = 0;
    for (int i = 0; i < rows; i++)
        sum += all.x.values[i];
    double time = seconds_since(began) * 1e3;
    CHECK(started && sum > 5. * rows && sum <= 10.001 * rows);
    return time;
}

int main(int count, char **arguments) {
    (void)count;
    return bench_main(arguments, &(Workload){"solve", solve}, 1);
}
