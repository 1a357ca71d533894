/* Ranks pass 1 KiB to 64 MiB of malloc memory around a ring, and a kernel adds one on the way. */
#include "tests/harness/gpu.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argument_count, char **arguments) {
    int rank = 0;
    int ranks = 0;
    int devices = 0;
    MPI_Init(&argument_count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int before = (rank + ranks - 1) % ranks;
    free(malloc(MIB)); /* Before the rank has chosen its GPU. */
    gpu_load();
    OK(api.cuInit(0));
    OK(api.cuDeviceGetCount(&devices));
    gpu_start(rank % devices);

    for (size_t bytes = KIB; bytes <= 64 * MIB; bytes *= 4) {
        int count = (int)(bytes / sizeof(int));
        int *out = malloc(bytes);
        int *in = malloc(bytes);
        for (int i = 0; i < count; i++)
            out[i] = i + rank;
        gpu_add_one(out, (size_t)count, NULL);
        OK(api.cuCtxSynchronize());
        MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % ranks, 0, in, count, MPI_INT, before, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++)
            CHECK(in[i] == i + before + 1 && out[i] == i + ranks);
        free(out);
        free(in);
    }
    puts("right");
    return MPI_Finalize();
}
