/* A stand-in for an MPI library of two equal ranks, which calls itself NAME. */
#include <stdio.h>
#include "mpi.h"

char ompi_mpi_comm_world[512];
int MPI_Init(int *count, char ***arguments) { return 0; }
int MPI_Finalize(void) { return 0; }

int MPI_Allreduce(const int *own, int *sum, int count, int type, int operation, void *ranks) {
    *sum = ranks == MPI_COMM_WORLD ? 2 * *own : -1;
    return 0;
}

int MPI_Get_library_version(char *version, int *length) {
    *length = sprintf(version, "%s stand-in, for tests", NAME);
    return 0;
}
