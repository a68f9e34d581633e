/* The least job that needs every rank: start, one all-reduce, finish. The same as src/bin/start.rs. */
#include <mpi.h>

int main(int argc, char **argv) {
    int one = 1, total, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return total != size;
}
