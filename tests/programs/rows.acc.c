/* A matrix with one small malloc for each row, and no data clause. It needs unified memory. */
#include <stdio.h>
#include <stdlib.h>

#define ROWS 1000
#define WIDTH 3000

int main(void) {
    double **rows = malloc(ROWS * sizeof *rows);
    for (int i = 0; i < ROWS; i++)
        rows[i] = calloc(WIDTH, sizeof **rows);
#pragma acc parallel loop
    for (int i = 0; i < ROWS; i++)
        rows[i][WIDTH - 1] = i;
    int right = 0;
    for (int i = 0; i < ROWS; i++) {
        right += rows[i][WIDTH - 1] == i;
        free(rows[i]);
    }
    free(rows);
    puts(right == ROWS ? "right" : "wrong");
    return right != ROWS;
}
