/* A Jacobi solver with no data clauses. In C that needs unified memory: the runtime cannot know how
 * much lies behind a pointer. It prints "right" if it matches the same sweeps on the host. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define SIDE 300
#define CELLS ((size_t)SIDE * SIDE)

static void solve(double *grid, bool on_gpu) {
    double *next = calloc(CELLS, sizeof *next);
    for (int i = 0; i < SIDE; i++)
        grid[i] = next[i] = 1;
    for (int sweep = 0; sweep < 40; sweep++) {
        const double *from = sweep % 2 ? next : grid;
        double *to = sweep % 2 ? grid : next;
#pragma acc parallel loop collapse(2) if (on_gpu)
        for (int j = 1; j < SIDE - 1; j++)
            for (int i = 1; i < SIDE - 1; i++) {
                int at = j * SIDE + i;
                to[at] = (from[at - 1] + from[at + 1] + from[at - SIDE] + from[at + SIDE]) / 4;
            }
    }
    (void)on_gpu;
    free(next);
}

int main(void) {
    double *grids[] = {calloc(CELLS, sizeof(double)), calloc(CELLS, sizeof(double))};
    solve(grids[0], true);
    solve(grids[1], false);
    bool right = grids[0][5 * SIDE + SIDE / 2] > 0;
    for (size_t i = 0; i < CELLS; i++)
        right &= grids[0][i] == grids[1][i];
    puts(right ? "right" : "wrong");
    free(grids[0]);
    free(grids[1]);
    return !right;
}
