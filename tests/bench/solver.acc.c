/* Conjugate gradients on a sparse matrix, whose arrays the kernels find through its struct. */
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
                matrix.values[entries++] = offsets[i] ? -1 : 6.001;
            }
    return matrix;
}

/* With no clause, each region copies this struct, host pointers and all. */
static struct {
    Sparse matrix;
    Vector x, r, p, product;
} all;

static void multiply(void) {
#pragma acc parallel loop gang vector vector_length(128)
    for (int row = 0; row < all.matrix.rows; row++) {
        double sum = 0;
#pragma acc loop seq
        for (int i = all.matrix.starts[row]; i < all.matrix.starts[row + 1]; i++)
            sum += all.matrix.values[i] * all.p.values[all.matrix.columns[i]];
        all.product.values[row] = sum;
    }
}

static double curvature(void) {
    double sum = 0;
#pragma acc parallel loop gang vector vector_length(128) reduction(+ : sum)
    for (int i = 0; i < all.p.count; i++)
        sum += all.p.values[i] * all.product.values[i];
    return sum;
}

static double advance(double step) {
    double sum = 0;
#pragma acc parallel loop gang vector vector_length(128) reduction(+ : sum)
    for (int i = 0; i < all.x.count; i++) {
        all.x.values[i] += step * all.p.values[i];
        all.r.values[i] -= step * all.product.values[i];
        sum += all.r.values[i] * all.r.values[i];
    }
    return sum;
}

static void turn(double keep) {
#pragma acc parallel loop gang vector vector_length(128)
    for (int i = 0; i < all.p.count; i++)
        all.p.values[i] = all.r.values[i] + keep * all.p.values[i];
}

static void map_by_hand(int rows) {
    int entries = all.matrix.starts[rows];
#pragma acc enter data copyin(all)
#pragma acc enter data copyin(all.matrix.starts [0:rows + 1], all.matrix.columns [0:entries])
#pragma acc enter data copyin(all.matrix.values [0:entries], all.x.values [0:rows])
#pragma acc enter data copyin(all.r.values [0:rows], all.p.values [0:rows])
#pragma acc enter data create(all.product.values [0:rows])
    (void)entries;
}

/* Arguments: the cube's side, iterations, and 1 for data regions by hand. Milliseconds from before
 * the data goes to the GPU until the CPU has read the answer. */
static double solve(void) {
    all.matrix = make_matrix((int)bench_argument(0));
    int rows = all.matrix.rows;
    Vector *vectors[] = {&all.x, &all.r, &all.p, &all.product};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = (Vector){rows, allocate((size_t)rows, sizeof(double))};
    for (int i = 0; i < rows; i++)
        all.r.values[i] = all.p.values[i] = 1;
    double residual = rows;
#pragma acc parallel copy(residual)
    residual += 0; /* Starts the runtime, and compiles the kernels. */

    uint64_t began = clock_now();
    if (bench_argument(2))
        map_by_hand(rows);
    for (size_t iteration = 0; iteration < bench_argument(1); iteration++) {
        multiply();
        double before = residual;
        residual = advance(residual / curvature());
        turn(residual / before);
    }
#pragma acc update self(all.x.values [0:rows]) if (bench_argument(2))
    double sum = 0;
    for (int i = 0; i < rows; i++)
        sum += all.x.values[i];
    double time = seconds_since(began) * 1e3;
    CHECK(sum > rows && residual < rows);
    return time;
}

int main(int count, char **arguments) {
    (void)count;
    return bench_main(arguments, &(Workload){"solve", solve}, 1);
}
